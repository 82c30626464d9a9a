"""The networks: their weights and their Numba kernels."""
