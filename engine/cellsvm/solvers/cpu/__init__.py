"""The CPU back end: numba loops and BLAS calls, all serial and free of the GIL.

The back end picks a method for each request:

- Any loss but the squared: two-level coordinate descent, all the folds in step (solver, descent). A bounded
  loss starts a new C from its last solution, as it is or scaled. Where the coefficients are so large that
  float32 would show, the gap is checked against a float64 kernel. A lone fit, which no folds average, goes on
  towards the unclipped gap for up to as many steps again.
- The squared loss: one Cholesky factor for all outputs, or one for each fold (ridge). Large folds with a
  loose tolerance take conjugate gradients with a Nyström preconditioner instead (gradients).
- A linear kernel, or a polynomial one with few tuples in a row: descent on a weight vector (linear).
- Sparse rows under any other kernel: the same, on kernel values from an inverted index (products, postings).
- A matrix too large for memory, or read too seldom to repay filling it: the same, on kernel values that are
  computed as they are needed (sources).

Distances are sums of squared differences, so a repeated row is at distance exactly 0, and a row scores the
same alone or in a batch. One matrix of them serves all of a cell's gammas, folds and outputs, once keeping it
is cheaper than computing it again. Loops run on our own pool with BLAS held to one thread, and idle threads
take some of a round's folds.
"""
