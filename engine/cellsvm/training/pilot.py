"""Settles whatever the configuration leaves to `auto`, by cheap trials on the sample.

The space and the kernel are chosen under the squared loss, whose leave-one-out error is exact and fast.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cellsvm.core.arrays import Flags
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.scaling import Scaling, Scalings, SparseScalings
from cellsvm.features.weights import Examples, learn_space
from cellsvm.search.surface import geometric_mean
from cellsvm.training.contests import Contests, Recipe, Verdict
from cellsvm.training.setup import is_free
from cellsvm_schema.config import TUNED, KernelName
from cellsvm_schema.report import Choice

FEWEST_TO_COMPARE = 500  # points; with fewer, chance decides most contests between kernels or spaces
NOISELESS = 0.02  # the unexplained share of the variance under which it does not
FEWEST_TO_LEARN, FEWEST_AUDITED = 100, 5
SOME_EVIDENCE, STRONG_EVIDENCE = 0.5, 2.0  # standard errors
NOISY = 0.3  # the unexplained share from which smoother kernels are not tried
QUIET = 0.1  # and that under which a straight space is
SMOOTHER: dict[str, list[KernelName]] = {"laplace": ["matern", "gaussian"], "matern": ["gaussian"]}


@dataclass
class Pilot:
    contests: Contests
    is_indicator: Flags
    choices: list[Choice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.setup, self.config, self.sample = (
            self.contests.setup,
            self.contests.setup.config,
            self.contests.setup.sample,
        )
        kind = SparseScalings if isinstance(self.sample.features, SparseRows) else Scalings
        self.scalings: Any = kind(self.sample.features, self.sample.weight, self.is_indicator)
        self._is_free, self._points = is_free(self.config), int(self.sample.point_starts().sum())
        self._has_many_rows = self._points >= FEWEST_TO_COMPARE

    def choose(self) -> Recipe:
        """A recipe for the real problem, with its lattice. It has a loss if the pilot has raced it."""
        recipe, real = self._first_recipe(), self.setup.problem
        for stage in (self._learn_weights, self._choose_kernel, self._straighten):
            if not self.contests.is_late():
                recipe = stage(recipe)
        if real == recipe.problem:
            return self.contests.laid(recipe)
        return self._carry_over(recipe, recipe.but(problem=real))

    def _note(self, name: str, value: str, reason: str) -> None:
        """A later choice replaces an earlier one of its name."""
        earlier = [choice for choice in self.choices if choice.name != name]
        self.choices = [*earlier, Choice(name=name, value=value, reason=reason)]

    def _raced(self, recipe: Recipe) -> Recipe:
        return recipe if recipe.loss < np.inf else self.contests.race(recipe)

    def _settle(self, name: str, values: tuple[str, str], verdict: Verdict, evidence: float) -> bool:
        """Notes whether the challenger, the first of `values`, replaces the holder."""
        wins, errors = verdict.certainty > evidence, abs(verdict.certainty)
        change = f"{abs(verdict.gain):.1%} {'lower' if verdict.gain > 0 else 'higher'}"
        reason = f"With {values[0]}, the held-out loss was {change} ({errors:.1f} standard errors)."
        self._note(name, values[0] if wins else values[1], reason)
        return wins

    def _first_recipe(self) -> Recipe:
        config, kernel = self.config, self.config.kernel
        if callable(kernel):
            first = Kernel("callable", function=kernel)
        elif kernel in ("gaussian", "laplace", "matern"):
            first = Kernel(kernel)
        else:
            first = Kernel(
                "gaussian" if not self._is_free else "laplace" if self._has_many_rows else "matern"
            )
        problem = self.setup.problem.least_squares() if config.scenario in TUNED else self.setup.problem
        automatic: Scaling = "tempered" if self._is_free else "standard"
        scaling = automatic if config.scaling == "auto" else config.scaling
        space = self.scalings.space(scaling)
        if config.scenario == "one_class" and config.scaling != "none":
            space = self.scalings.watching_constants(space)
        self.contests.draw_leaves(space)
        return Recipe(scaling, space, problem, first)

    def _learn_weights(self, recipe: Recipe) -> Recipe:
        config, is_audited = self.config, self.setup.split.is_audited(self.sample)
        has_enough = self._has_many_rows or self._points >= max(FEWEST_TO_LEARN, len(self.is_indicator))
        is_wanted = config.feature_weights == "auto" and self._is_free and has_enough
        if not is_wanted and config.feature_weights != "learned":
            return recipe
        if min(is_audited.sum(), (~is_audited).sum()) < FEWEST_AUDITED:
            self._note(
                "feature_weights", "none", "There are too few distinct rows or groups to check them on."
            )
            return recipe
        rows = self.sample[~is_audited]
        starts = np.flatnonzero(rows.point_starts())
        weight = np.add.reduceat(rows.weight, starts)
        targets = np.add.reduceat(recipe.problem.targets(rows.target) * rows.weight, starts, axis=1) / weight
        examples = Examples(
            rows.features[starts], np.ascontiguousarray(targets.T, np.float32), weight / weight.mean()
        )
        start = self.scalings.space(recipe.space_name, in_pieces=config.scaling == "auto")
        space, ridge = learn_space(
            examples, start, config.random_state, self.contests.session.pool, self.contests.is_late
        )
        learned = recipe.but(space_name="learned", space=space)
        if (
            config.feature_weights == "auto" and not self._has_many_rows
        ):  # it would leave few rows to validate on
            learned, recipe = self._raced(learned), self._raced(recipe)
            verdict = self.contests.duel(learned, recipe)
            return (
                learned
                if self._settle("feature_weights", ("learned", "none"), verdict, STRONG_EVIDENCE)
                else recipe
            )
        self._note("feature_weights", "learned", "They were learned on three quarters of the rows.")
        self.contests.draw_leaves(space)
        if not self._is_free or recipe.kernel.name != "laplace":
            return learned
        # Learning has found the Laplace kernel's parameters too.
        learned = self.contests.laid(learned)
        assert learned.lattice
        gamma = learned.lattice.gammas.nearest(
            geometric_mean([cell.spread for cell in self.contests.cells(learned)])
        )
        cost = learned.lattice.costs.nearest(0.5 / (ridge * weight.mean()))
        return self.contests.race(replace(learned, spot=(gamma, cost)), only_start=not self.contests.is_large)

    def _choose_kernel(self, recipe: Recipe) -> Recipe:
        """A smoother kernel can only do better where there is little noise."""
        if self.config.kernel != "auto" or not self._is_free:
            return recipe
        holder = self._raced(recipe)
        noise = NOISY if self._has_many_rows else NOISELESS * (not recipe.problem.classes)
        if self.contests.unexplained(holder) > noise:
            self._note("kernel", holder.kernel.name, "The target is too noisy for a smoother one to gain.")
            return holder
        for name in SMOOTHER.get(holder.kernel.name, []):
            challenger = self.contests.race(holder.but(kernel=Kernel(name)))
            verdict = self.contests.duel(challenger, holder, audited=holder.space_name == "learned")
            if not self._settle("kernel", (name, holder.kernel.name), verdict, SOME_EVIDENCE):
                break
            holder = challenger
        return holder

    def _straighten(self, holder: Recipe) -> Recipe:
        """A smooth target with no noise shows each bend of the space as a kink, and has tails to follow."""
        config = self.config
        if not self._is_free or config.scaling != "auto" or holder.problem.classes:
            return holder
        if (
            holder.kernel.name == "laplace"
            or self.contests.unexplained(holder := self._raced(holder)) > QUIET
        ):
            return holder
        is_learned = holder.space_name == "learned"
        straight = [holder.but(space=self.scalings.straightened(holder.space))] if is_learned else []
        if config.feature_weights != "learned":
            straight.append(holder.but(space_name="standard", space=self.scalings.space("standard")))
        best = min(map(self.contests.race, straight), key=lambda own: own.loss, default=holder)
        verdict = self.contests.duel(best, holder, audited=is_learned)
        if not self._settle("scaling", ("straight", "bent"), verdict, SOME_EVIDENCE):
            return holder
        if is_learned and best.space_name != "learned":
            self._note("feature_weights", "none", "In a straight space, they did no better.")
        return self._choose_kernel(best)

    def _carry_over(self, raced: Recipe, recipe: Recipe) -> Recipe:
        """Starts one loss's race where another's ended."""
        recipe = self.contests.laid(recipe)
        assert recipe.lattice
        if raced.loss == np.inf or not raced.lattice or not raced.spot:
            return recipe
        costs = recipe.lattice.costs
        cost = (
            raced.lattice.costs.values[raced.spot[1]] / raced.lattice.costs.values[raced.lattice.costs.start]
        )
        carried = cost if recipe.problem.is_quadratic else cost**0.5
        spot = raced.spot[0], costs.nearest(costs.values[costs.start] * carried)
        # Reweighting the classes of a least-squares problem hardly moves its best parameters.
        return replace(recipe, spot=spot, loss=raced.loss if recipe.problem.loss == "squared" else np.inf)
