"""The automatic width: the widest whose contours part all the groups that real valleys separate."""

import math
import time
from dataclasses import dataclass

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.training.clustering.contours import Contour, Tracer, find_links
from cellsvm.training.clustering.valleys import Valleys
from cellsvm_schema.config import Config

WIDTHS = 2.0 ** (-np.arange(24) / 2)  # in units of the rows' distance from their mean


@dataclass(frozen=True)
class Partition:
    contour: Contour
    cluster: Ints  # of each row, from 0
    was_cut_short: bool = False

    @property
    def count(self) -> int:
        return int(self.cluster.max()) + 1


def find_clusters(points: Floats, weight: Doubles, config: Config, pool: Pool, deadline: float) -> Partition:
    links = find_links(points, pool)
    valleys = Valleys(points, weight, links, pool)
    tracer = Tracer(points, weight, links, config, CpuBackend(pool), deadline)
    kernels, is_fixed = _kernels(points, weight, config), isinstance(config.gamma, float)
    groups = valleys.join(np.arange(len(points)), np.ones(len(points), bool), needs_evidence=True).max() + 1
    best: Partition | None = None
    for tried, kernel in enumerate(kernels):
        if best and time.time() > deadline:
            return Partition(best.contour, best.cluster, was_cut_short=True)
        pool.control.on_progress(0.2 + 0.7 * tried / len(kernels), "tracing contours")
        contour = tracer.trace(kernel)
        found = Partition(contour, valleys.join(contour.piece, contour.inside, needs_evidence=not is_fixed))
        best = found if best is None or found.count > best.count else best
        if best.count >= groups or contour.piece.max() + 1 == len(points):
            break
    assert best
    return best


def _kernels(points: Floats, weight: Doubles, config: Config) -> list[Kernel]:
    """The widest first."""
    assert not callable(config.kernel) and config.kernel != "additive"
    name = "gaussian" if config.kernel == "auto" else config.kernel
    if config.gamma != "auto":
        return [Kernel(name, float(gamma)) for gamma in np.unique(config.gamma)]
    centred = points - np.average(points, axis=0, weights=weight)
    spread = math.sqrt(np.average(np.square(centred).sum(axis=1), weights=weight)) or 1.0
    return [Kernel(name).over(spread * width) for width in WIDTHS.tolist()]
