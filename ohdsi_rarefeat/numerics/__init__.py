"""Array-in, array-out kernels."""
