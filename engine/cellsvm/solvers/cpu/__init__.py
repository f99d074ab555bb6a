"""The CPU back end: numba loops and BLAS calls, all serial and free of the GIL."""
