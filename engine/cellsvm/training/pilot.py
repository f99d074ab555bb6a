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
from cellsvm.problems.target import log_scale
from cellsvm.search.cell import typical_distance
from cellsvm.search.surface import geometric_mean
from cellsvm.training.contests import Contests, Recipe, Verdict
from cellsvm.training.global_term import CENTRES, fit_global_term
from cellsvm_schema.config import CLASSIFIERS, TUNED, KernelName
from cellsvm_schema.report import Choice

FEWEST_TO_COMPARE = 500  # rows; with fewer, chance decides most contests between kernels or spaces
NOISELESS = 0.02  # the unexplained share of the variance under which it does not
FEWEST_AUDITED = 5
FEWEST_WIDE = 100  # features; with these, and as many as there are rows, a linear model is tried
SOME_EVIDENCE, STRONG_EVIDENCE = 0.5, 2.0  # standard errors
NOISY = 0.3  # the unexplained share from which a global term is worth trying, for a rough kernel
SCALING_NAMES = {"tamed": "standard, with heavy tails made normal"}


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
        # A given gamma goes with features whose scale the user can foresee.
        self._is_free = (
            self.config.gamma == "auto" and not callable(self.config.kernel) and self.config.scenario in TUNED
        )

    def choose(self) -> Recipe:
        """A recipe for the real problem, with its lattice. It has a loss if the pilot has raced it."""
        recipe = self._choose_scaling()
        for stage in (
            self._choose_target,
            self._choose_kernel,
            self._choose_weights,
            self._consider_linear,
            self._choose_global_term,
        ):
            if not self.contests.is_late():
                recipe = stage(recipe)
        return self._choose_loss(recipe)

    def _note(self, name: str, value: str, reason: str) -> None:
        self.choices.append(Choice(name=name, value=value, reason=reason))

    def _raced(self, recipe: Recipe) -> Recipe:
        return recipe if recipe.loss < np.inf else self.contests.race(recipe)

    def _settle(self, name: str, values: tuple[str, str], verdict: Verdict, evidence: float) -> bool:
        """Notes whether the challenger, the first of `values`, replaces the holder."""
        wins, errors = verdict.certainty > evidence, abs(verdict.certainty)
        change = f"{abs(verdict.gain):.1%} {'lower' if verdict.gain > 0 else 'higher'}"
        reason = f"With {values[0]}, the held-out loss was {change} ({errors:.1f} standard errors)."
        self._note(name, values[0] if wins else values[1], reason)
        return wins

    def _choose_scaling(self) -> Recipe:
        config, kernel = self.config, self.config.kernel
        first = Kernel("callable", function=kernel) if callable(kernel) else Kernel(self._first_kernel())
        problem = self.setup.problem.least_squares() if config.scenario in TUNED else self.setup.problem
        names: list[Scaling] = ["standard" if config.scaling == "auto" else config.scaling]
        if config.scaling == "auto" and self._is_free and not self.is_indicator.all():
            names += ["minmax", "tamed"] if self.scalings.heavy_tailed.any() else ["minmax"]
        recipes = [Recipe(name, self.scalings.space(name), problem, first) for name in names]
        if config.scenario == "one_class" and config.scaling != "none":
            recipes = [recipes[0].but(space=self.scalings.watching_constants(recipes[0].space))]
        self.contests.draw_leaves(recipes[-1 if "tamed" in names else 0].space)
        if len(recipes) == 1:
            return recipes[0]
        tried = [self.contests.race(recipe, only_start=True) for recipe in recipes]
        best = min(tried, key=lambda recipe: recipe.loss)
        losses = ", ".join(f"{recipe.space_name} {recipe.loss:.4g}" for recipe in tried)
        self._note(
            "scaling", SCALING_NAMES.get(best.space_name, best.space_name), f"Held-out losses: {losses}."
        )
        return replace(best, loss=np.inf)

    def _first_kernel(self) -> KernelName:
        if self.config.kernel != "auto":
            assert not callable(self.config.kernel)
            return self.config.kernel
        if not self._is_free:
            return "gaussian"
        return "laplace" if len(self.sample) >= FEWEST_TO_COMPARE else "matern"

    def _choose_target(self, recipe: Recipe) -> Recipe:
        config = self.config
        applies = self.setup.problem.loss in ("squared", "pinball") and not recipe.problem.classes
        scale = (
            log_scale(self.sample.target)
            if applies and self._is_free and config.scaling == config.C == "auto"
            else None
        )
        if scale is None:
            return recipe
        holder, challenger = (
            self._raced(recipe),
            self.contests.race(recipe.but(problem=replace(recipe.problem, scale=scale))),
        )
        verdict = self.contests.duel(
            challenger, holder, "mae" if self.setup.problem.levels else None, audited=False
        )
        return (
            challenger
            if self._settle("target", ("a logarithm", "as it is"), verdict, SOME_EVIDENCE)
            else holder
        )

    def _choose_weights(self, recipe: Recipe) -> Recipe:
        config = self.config
        is_forced = config.feature_weights == "learned"
        if not is_forced and (
            config.feature_weights == "none" or not self._is_free or len(self.sample) < FEWEST_TO_COMPARE
        ):
            return recipe
        is_audited = self.setup.split.is_audited(self.sample)
        if min(is_audited.sum(), (~is_audited).sum()) < FEWEST_AUDITED:
            self._note(
                "feature_weights", "none", "There are too few distinct rows or groups to check them on."
            )
            return recipe
        holder = self._raced(recipe) if self._is_free else recipe
        challenger = self._learn(recipe, ~is_audited)
        if not is_forced:
            verdict = self.contests.duel(challenger, holder)
            if not self._settle("feature_weights", ("learned", "none"), verdict, SOME_EVIDENCE):
                return holder
        return challenger

    def _suit_kernel(self, learned: Recipe, plain: Kernel) -> Recipe:
        """Learning goes best with the Laplace kernel, but a smoother one may do more with what it found."""
        if plain.name == "laplace" and not (self.config.kernel == "auto" and self.contests.is_large):
            return learned
        smooth = self.contests.race(
            learned.but(kernel=Kernel("matern") if plain.name == "laplace" else plain)
        )
        if self.config.kernel != "auto":
            return smooth
        verdict = self.contests.duel(smooth, learned)
        wins = self._settle(
            "kernel in the learned space", (smooth.kernel.name, "laplace"), verdict, SOME_EVIDENCE
        )
        return smooth if wins else learned

    def _learn(self, recipe: Recipe, is_seen: Flags) -> Recipe:
        rows = self.sample[is_seen]
        starts = np.flatnonzero(rows.point_starts())
        weight = np.add.reduceat(rows.weight, starts)
        targets = np.add.reduceat(recipe.problem.targets(rows.target) * rows.weight, starts, axis=1) / weight
        examples = Examples(
            rows.features[starts], np.ascontiguousarray(targets.T, np.float32), weight / weight.mean()
        )
        start = self.scalings.space(recipe.space_name, in_pieces=self.config.scaling == "auto")
        space, ridge = learn_space(
            examples, start, self.config.random_state, self.contests.session.pool, self.contests.is_late
        )
        self.contests.draw_leaves(space)
        if not self._is_free:
            return recipe.but(space_name="learned", space=space)
        learned = self.contests.laid(recipe.but(space_name="learned", space=space, kernel=Kernel("laplace")))
        assert learned.lattice
        gamma = learned.lattice.gammas.nearest(
            geometric_mean([cell.spread for cell in self.contests.cells(learned)])
        )
        cost = learned.lattice.costs.nearest(0.5 / (ridge * weight.mean()))
        raced = self.contests.race(
            replace(learned, spot=(gamma, cost)), only_start=not self.contests.is_large
        )
        return self._suit_kernel(raced, recipe.kernel)

    def _choose_kernel(self, recipe: Recipe) -> Recipe:
        if self.config.kernel != "auto" or not self._is_free:
            return recipe
        tried = [self._raced(recipe)]
        smoother: list[KernelName] = ["matern", "gaussian"]
        if len(self.sample) < FEWEST_TO_COMPARE:
            if recipe.problem.classes or self.contests.unexplained(tried[0]) > NOISELESS:
                self._note(
                    "kernel", "matern", "With so few rows, the kernel of middling smoothness is the safest."
                )
                return tried[0]
            smoother = ["gaussian"]
        for name in smoother:  # each is smoother than the last, so one that loses ends the trial
            if tried[-1].loss <= tried[0].loss and not self.contests.is_late():
                tried.append(self.contests.race(recipe.but(kernel=Kernel(name))))
        best = min(tried, key=lambda own: own.loss)
        self._note(
            "kernel",
            best.kernel.name,
            "Held-out losses: " + ", ".join(f"{own.kernel.name} {own.loss:.4g}" for own in tried) + ".",
        )
        return best

    def _consider_linear(self, recipe: Recipe) -> Recipe:
        rows, width = self.sample.features.shape
        if self.config.kernel != "auto" or self.config.feature_weights == "learned" or not self._is_free:
            return recipe
        if width < max(rows, FEWEST_WIDE) or self.contests.budget.cells > 1:
            return recipe
        holder, scaling = (
            self._raced(recipe),
            "standard" if self.config.scaling == "auto" else self.config.scaling,
        )
        linear = self.contests.race(
            recipe.but(space_name=scaling, space=self.scalings.space(scaling), kernel=Kernel("linear"))
        )
        verdict = self.contests.duel(linear, holder, audited=holder.space_name == "learned")
        wins = self._settle("kernel for wide rows", ("linear", holder.kernel.name), verdict, SOME_EVIDENCE)
        return linear if wins else holder

    def _choose_global_term(self, recipe: Recipe) -> Recipe:
        config, problem = self.config, self.setup.problem
        is_plain = (
            problem.least_squares() == problem
            and config.search == "race"
            and not config.polish
            and config.C == "auto"
        )
        has_cells = (
            config.cells == "auto" and self.contests.budget.cells > 1 and len(self.sample) > 4 * CENTRES
        )
        if not (self._is_free and is_plain and has_cells):
            return recipe
        holder = self._raced(recipe)
        assert holder.lattice and holder.spot
        if holder.kernel.name != "gaussian" and self.contests.unexplained(holder) < NOISY:
            return holder
        ridge = 0.5 / holder.lattice.costs.values[holder.spot[1]]
        rows = self.sample[~self.setup.split.is_audited(self.sample)]
        rows = replace(rows, features=holder.space.place(rows.features))
        kernel = holder.lattice.kernel_at(holder.spot, typical_distance(rows.features, self.contests.backend))
        term = fit_global_term(rows, holder.problem, kernel, ridge, self.contests.session.pool)
        challenger = self.contests.race(holder.but(global_term=term))
        verdict = self.contests.duel(challenger, holder)
        return (
            challenger
            if self._settle("global_term", ("a low-rank term", "none"), verdict, SOME_EVIDENCE)
            else holder
        )

    def _choose_loss(self, recipe: Recipe) -> Recipe:
        config, real = self.config, replace(self.setup.problem, scale=recipe.problem.scale)
        if real != recipe.problem:
            return self._carry_over(recipe, recipe.but(problem=real))
        is_open = config.loss == "auto" and config.scenario in CLASSIFIERS and real.classes == 2
        is_open &= len(self.sample) >= FEWEST_TO_COMPARE
        if not is_open or not self._is_free or recipe.global_term or self.contests.is_late():
            return self.contests.laid(recipe)
        holder = self._raced(recipe)
        challenger = self.contests.race(
            self._carry_over(holder, holder.but(problem=replace(real, loss="hinge"))), only_start=True
        )
        verdict = self.contests.duel(
            challenger, holder, "error" if config.metric == "auto" else config.metric, audited=False
        )
        return (
            replace(challenger, loss=np.inf)
            if self._settle("loss", ("hinge", "squared"), verdict, STRONG_EVIDENCE)
            else holder
        )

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
