"""The grid of gamma and C. Automatic axes come from the data's own distances, and can be extended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.core.kernel import Kernel, polynomial
from cellsvm.core.sparse_rows import squared_norms
from cellsvm.problems.problem import Problem
from cellsvm.search.cell import PROBES, Cell
from cellsvm_schema.config import Config

Spot = tuple[int, int]  # a place on the gamma axis, and one on the C axis

# Widths, in typical distances: the widest, and where a race starts. The narrowest is a neighbour's distance.
WIDTHS = {"gaussian": (4.0, 1.0), "laplace": (16.0, 2.0), "matern": (4.0, 0.7)}
NARROWEST = 0.02, 0.2  # bounds on that
# C for rows of weight 1 and a target of deviation 1: the smallest, where a race starts, and the largest.
QUADRATIC_COSTS = 0.1, 3.0, 3000.0
LINEAR_COSTS = 0.03, 3.0, 1000.0
PRODUCT_COSTS = 0.03, 3.0, 300.0  # divided by a typical row's kernel value with itself
POLYNOMIAL_GAMMAS = 0.2, 1.0, 5.0  # times coef0 over a typical squared norm
EXTENSION = 1 / 3  # of an automatic axis, at each end
ONE_CLASS_NEIGHBOUR = (
    0.05  # a one-class kernel's width is the distance within which this share of the rows lies
)
ONE_CLASS_MASS = 2.0  # the score of a typical row if every coefficient were at its bound


@dataclass(frozen=True)
class Axis:
    values: tuple[float, ...]  # rising, with any extension
    first: int  # the grid proper is values[first : len(values) - first]
    start: int

    @property
    def proper(self) -> range:
        return range(self.first, len(self.values) - self.first)

    def nearest(self, value: float) -> int:
        return int(np.abs(np.log(self.values) - np.log(max(value, 1e-300))).argmin())


@dataclass(frozen=True)
class Lattice:
    kernel: Kernel  # its own gamma is not used
    gammas: Axis
    costs: Axis  # on the fitted scale
    is_relative: bool  # whether gamma is in units of each cell's typical distance

    @classmethod
    def at(cls, kernel: Kernel, C: float) -> "Lattice":
        return cls(kernel, _given(kernel.gamma), _given(C), is_relative=False)

    @property
    def start(self) -> Spot:
        return self.gammas.start, self.costs.start

    def holds(self, spot: Spot) -> bool:
        return 0 <= spot[0] < len(self.gammas.values) and 0 <= spot[1] < len(self.costs.values)

    def over(self, distance: float) -> "Lattice":
        """With every relative width multiplied by `distance`."""
        values = tuple(self.kernel_at((at, 0), distance).gamma for at in range(len(self.gammas.values)))
        return replace(self, gammas=replace(self.gammas, values=values))

    def kernel_at(self, spot: Spot, spread: float) -> Kernel:
        kernel = replace(self.kernel, gamma=self.gammas.values[spot[0]])
        return kernel.over(spread) if self.is_relative else kernel


def _given(values: float | Sequence[float], unit: float = 1.0) -> Axis:
    rising = tuple((np.unique(values) / unit).tolist())
    return Axis(rising, 0, len(rising) // 2)


def _automatic(smallest: float, start: float, largest: float, size: int) -> Axis:
    extra = int(size * EXTENSION)
    values = smallest * (largest / smallest) ** (np.arange(-extra, size + extra) / (size - 1))
    return Axis(tuple(values.tolist()), extra, int(np.abs(np.log(values / start)).argmin()))


def _relative_distances(cell: Cell) -> Doubles:
    """From a few of the cell's points to all the others, each row rising."""
    squared = np.sort(
        cell.backend.squared_distances(cell.features[:: -(-len(cell) // PROBES)], cell.features)
    )
    return np.sqrt(squared[:, min(1, len(cell) - 1) :]) / np.float32(cell.spread)


def lay_lattice(config: Config, kernel: Kernel, problem: Problem, cell: Cell) -> Lattice:
    is_relative = config.gamma == "auto" and kernel.is_radial
    distances = _relative_distances(cell) if is_relative else np.zeros(0)
    norm = (float(np.median(squared_norms(cell.features))) or 1.0) if kernel.is_polynomial else 1.0
    if kernel.name == "polynomial" and config.gamma == "auto":
        smallest, start, largest = (gamma * kernel.coef0 / norm for gamma in POLYNOMIAL_GAMMAS)
        # Without a constant, gamma does only what C does.
        gammas = _automatic(smallest, start, largest, config.grid_size) if start else _given(1 / norm)
    elif not is_relative:
        gammas = _given(1.0 if config.gamma == "auto" else config.gamma)
    elif problem.loss == "one_class":
        width = float(
            np.median(distances[:, max(int(ONE_CLASS_NEIGHBOUR * len(cell)), min(4, distances.shape[1] - 1))])
        )
        gammas = _given(kernel.over(max(width, NARROWEST[0])).gamma)
    else:
        narrowest = float(np.clip(np.median(distances[:, 0]) / 2, *NARROWEST))
        smallest, start, largest = (kernel.over(width).gamma for width in (*WIDTHS[kernel.name], narrowest))
        gammas = _automatic(smallest, start, largest, config.grid_size)
    if config.C != "auto":
        return Lattice(kernel, gammas, _given(config.C, problem.cost_unit), is_relative)
    unit = float(cell.rows.copies.sum() / cell.rows.weight.sum())
    if problem.loss == "one_class":
        middle = Lattice(kernel, gammas, gammas, is_relative).kernel_at((gammas.start, 0), cell.spread)
        weights = cell.weight.astype(np.float32)[None]
        mass = cell.backend.evaluate(
            cell.features[:PROBES], cell.backend.load(cell.features), middle, weights
        )
        # A row's own weight is the least that a built-in kernel gives it; a callable one may give none.
        typical = max(float(np.median(mass)), float(cell.weight.min()))
        return Lattice(kernel, gammas, _given(ONE_CLASS_MASS / typical), is_relative)
    if not problem.is_quadratic and not problem.classes:
        unit *= float(problem.targets(cell.rows.target).std()) or 1.0
    costs = QUADRATIC_COSTS if problem.is_quadratic else LINEAR_COSTS
    if kernel.is_polynomial:
        own = polynomial(replace(kernel, gamma=gammas.values[gammas.start]), np.array([norm]))
        costs, unit = PRODUCT_COSTS, unit / max(float(own[0]), 1e-100)
    smallest, start, largest = (unit * cost for cost in costs)
    return Lattice(kernel, gammas, _automatic(smallest, start, largest, config.grid_size), is_relative)
