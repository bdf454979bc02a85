"""Arrays, their checks, and the numba kernels that the methods and the engine share."""
