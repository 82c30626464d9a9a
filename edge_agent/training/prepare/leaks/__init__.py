"""Tags that carry the hard sensor's own reading, so that an estimate made from them would drift with it.

A separate instrument shares the process with the hard sensor. A tag computed from it shares its noise too, and obeys
arithmetic: it moves one for one with the reading, in raw values if it is a sum and in logarithms if it is a product.
"""
