"""Linear and polynomial kernels as explicit features: training on a weight vector, and decoding."""
