"""The pilot for sparse rows, and for the linear and polynomial kernels.

Such models are global, so they are tried on random rows, not neighbourhoods, and under their real loss.
"""

from cellsvm.core.kernel import Kernel
from cellsvm.core.resources import free_memory
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.scaling import Scaling
from cellsvm.solvers.cpu.linear.design import tuples_per_row
from cellsvm.training.budget import LARGEST_SINGLE_CELL, SMALL_MATRIX
from cellsvm.training.contests import PILOT_ROWS, Recipe
from cellsvm.training.pilot import SOME_EVIDENCE, STRONG_EVIDENCE, Pilot
from cellsvm.training.setup import Setup
from cellsvm_schema.config import Metric

CONTEST_TUPLES = 1 << 20  # of the rows on which two weight vectors are compared
BYTES_PER_TUPLE = 32  # while they are being numbered
MEMORY_SHARE = 1 / 3


def weight_vector_tuples(setup: Setup, kernel: Kernel) -> float | None:
    """A row's explicit features, if this kernel is solved on a weight vector for all the rows at once."""
    tuples = tuples_per_row(setup.sample.features, kernel)
    if tuples is None or setup.config.cells not in ("auto", "none") or setup.config.cell_size != "auto":
        return None
    fits = tuples * setup.distinct_rows * BYTES_PER_TUPLE < MEMORY_SHARE * free_memory()
    return tuples if fits or kernel.degree == 1 or setup.config.cells == "none" else None


class WidePilot(Pilot):
    def choose(self) -> Recipe:
        kernels, scalings = self._kernels(), self._scalings()
        rows = PILOT_ROWS if len(kernels) == len(scalings) == 1 else SMALL_MATRIX
        tuples = [weight_vector_tuples(self.setup, kernel) for kernel in kernels]
        if len(kernels) > 1 and all(tuples):
            rows = max(rows, int(CONTEST_TUPLES / max(filter(None, tuples))))
        self.contests.draw_at_random(rows if all(tuples) else min(rows, self.contests.budget.largest_matrix))
        recipe = Recipe(scalings[0], self.scalings.space(scalings[0]), self.setup.problem, kernels[0])
        for scaling in scalings[1:]:
            scaled = recipe.but(space_name=scaling, space=self.scalings.space(scaling))
            recipe = self._contest("scaling", (scaling, recipe.space_name), scaled, recipe)
        for kernel in kernels[1:]:
            recipe = self._contest(
                "kernel", (kernel.name, recipe.kernel.name), recipe.but(kernel=kernel), recipe
            )
        if self.config.kernel == "auto" and len(kernels) == 1 and kernels[0].name == "linear":
            self._note("kernel", "linear", "The rows are too many and too long for one solve with another.")
        return self.contests.laid(recipe)

    def _kernels(self) -> list[Kernel]:
        """The first holds unless another is shown to be better."""
        config = self.config
        if callable(config.kernel):
            return [Kernel("callable", function=config.kernel)]
        polynomial = Kernel("polynomial", degree=config.degree, coef0=config.coef0)
        if config.kernel not in ("auto", "additive", "product"):
            return [polynomial if config.kernel == "polynomial" else Kernel(config.kernel)]
        if not self._is_free:
            return [Kernel("gaussian")]
        if self.setup.distinct_rows <= LARGEST_SINGLE_CELL or not weight_vector_tuples(
            self.setup, Kernel("linear")
        ):
            return [Kernel("linear"), Kernel("gaussian")]
        return [Kernel("linear"), *[polynomial] * bool(weight_vector_tuples(self.setup, polynomial))]

    def _scalings(self) -> list[Scaling]:
        if self.config.scaling != "auto":
            return [self.config.scaling]
        if not isinstance(self.sample.features, SparseRows):
            return ["standard"]
        return ["none", "minmax"] if self._is_free and self.scalings.has_uneven_units else ["none"]

    def _contest(self, name: str, values: tuple[str, str], challenger: Recipe, holder: Recipe) -> Recipe:
        if self.contests.is_late():
            return holder
        holder, challenger = self._raced(holder), self.contests.race(challenger)
        usual: Metric = "error" if holder.problem.classes else "mae" if holder.problem.levels else "mse"
        metric = usual if self.config.metric == "auto" else self.config.metric
        verdict = self.contests.duel(challenger, holder, metric, audited=False)
        evidence = STRONG_EVIDENCE if name == "scaling" else SOME_EVIDENCE  # the rows' own may be meant
        return challenger if self._settle(name, values, verdict, evidence) else holder
