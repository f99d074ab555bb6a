"""The CUDA back end. Only `access` and `waiting` may be imported where the `cuda` extra is not installed.

The search is the CPU's. Many host threads run cells and gammas, and lend their core while they wait
(waiting). Whatever is waiting leaves as one batch, and a few batches run at once on separate streams (lanes).
Any loss but the squared, and a grid's folds of that too, is solved by coordinate descent along the whole path
of C (descent). The rest takes batched Cholesky factors, in float64 if float32 fell short (factors). A cancel
or a time limit is noticed between launches.
"""
