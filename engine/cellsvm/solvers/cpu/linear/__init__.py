"""Linear and polynomial kernels as explicit features: training on a weight vector, and decoding.

On a weight vector the duality gap is unclipped, and must also fall under 10 * tol of the objective, so that
rare classes are learned too. A large C is reached in tenfold stages. Where classes overlap, a huge one would
swamp the stored float32 coefficients or exhaust the bound on work, and the last sound stage is then kept.

When a model is loaded, the fastest decoder is built whose weights take at most 1.5 times the room of the
vectors and coefficients, or 2 MB. For wide dense rows, or a degree above 4, that computes every kernel value.
"""
