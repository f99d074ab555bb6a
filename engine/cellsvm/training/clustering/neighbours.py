"""The few links along which rows can be connected: to their nearest neighbours, and a spanning tree."""

import numpy as np

from cellsvm.core.arrays import Floats, Ints
from cellsvm.core.pool import Pool
from cellsvm.solvers.cpu.kernels import distances_between, to_panels

NEIGHBOURS = 8
ROWS_PER_TASK = 128


def find_links(points: Floats, pool: Pool) -> Ints:
    """[2, links], each once. They connect all the points."""
    count, panels = len(points), to_panels(points)
    wanted = min(NEIGHBOURS + 1, count)
    squared = np.empty((count, count), np.float32)

    def nearest(span: slice) -> Ints:
        squared[span] = distances_between(points[span], panels)[:, :count]
        return np.argpartition(squared[span], wanted - 1, axis=1)[:, :wanted].copy()

    neighbours = np.concatenate(pool.slices(nearest, count, ROWS_PER_TASK))
    others = np.column_stack([neighbours, _tree_parents(squared)])
    own = np.arange(count)[:, None]
    codes = (np.minimum(own, others) * count + np.maximum(own, others))[own != others]
    return np.stack(np.divmod(np.unique(codes), count))


def _tree_parents(squared: Floats) -> Ints:
    """Prim's method. SciPy's wants a sparse graph, and takes seconds on a complete one."""
    count, newest = len(squared), 0
    parents, reach, is_out = (
        np.zeros(count, np.int64),
        np.full(count, np.inf, np.float32),
        np.ones(count, bool),
    )
    for _ in range(count - 1):
        is_out[newest], reach[newest] = False, np.inf
        closer = np.flatnonzero(is_out & (squared[newest] < reach))
        parents[closer], reach[closer] = newest, squared[newest, closer]
        newest = int(reach.argmin())
    return parents
