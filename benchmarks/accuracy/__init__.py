"""How accurate each method is, beside scikit-learn and beside what the two papers claim."""
