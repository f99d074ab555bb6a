"""Which members a model gets: all that earn their place on the sample, or the one that was asked for."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.rows import Distinct
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.categories import MOST_BLENDED_CLASSES
from cellsvm.features.codes import FeatureKind
from cellsvm.features.encoder import Encoder
from cellsvm.problems.metrics import contest_losses, row_losses
from cellsvm.problems.problem import Problem
from cellsvm.problems.target import log_scale
from cellsvm.training.additive import CrossFitted, fit_additive
from cellsvm.training.contests import LARGE_TABLE
from cellsvm.training.machines import Machine, Means, RadialPlanner, plan_product
from cellsvm.training.notes import Notes
from cellsvm.training.product import MOST_COLUMNS, learn_product
from cellsvm.training.setup import Setup, is_blend, is_free, is_wide
from cellsvm_schema.config import MEMBER_KERNELS
from cellsvm_schema.report import Choice

TRIAL_VALUES, FEWEST_TRIAL_ROWS = 1 << 21, 2000  # rows times terms times outputs, and rows
OUTCLASSED = 1.5  # times the radial member's squared error, from which the others would earn no weight
LOG_EVIDENCE = 0.5  # standard errors
Result = TypeVar("Result")


class Members(NamedTuple):
    problem: Problem
    machines: list[Machine]
    additive: CrossFitted | None
    notes: Notes


def plan_members(setup: Setup, encoder: Encoder, means: Means) -> Members:
    return _MemberPlanner(setup, encoder, means).members()


@dataclass
class _MemberPlanner:
    setup: Setup
    encoder: Encoder
    means: Means
    choices: list[Choice] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.config, self.sample, self.pool = self.setup.config, self.setup.sample, self.means.session.pool
        kinds = self.encoder.kinds
        self.categories = np.flatnonzero(kinds == FeatureKind.CATEGORY_NUMBER)
        is_spoken_for = (kinds == FeatureKind.STAND_IN) & bool(len(self.categories))
        self.measures = np.flatnonzero((kinds != FeatureKind.CATEGORY_NUMBER) & ~is_spoken_for)
        # A row's target is in its neighbours' target means, which would flatter its held-out score.
        self.spatial = np.flatnonzero(
            (kinds != FeatureKind.CATEGORY_NUMBER) & (~is_spoken_for | self.encoder.is_indicator)
        )
        width = (len(self.measures) + len(self.categories)) * self.setup.problem.least_squares().outputs
        affordable = max(TRIAL_VALUES // max(width, 1), FEWEST_TRIAL_ROWS)
        saves_much = len(self.sample) > max(2 * affordable, LARGE_TABLE)
        self.trial_rows = self.sample[:affordable] if saves_much else self.sample

    def members(self) -> Members:
        config, is_alone = self.config, self.config.kernel in MEMBER_KERNELS
        problem, scaled = self._with_target_scale(self.setup.problem)
        blends = is_blend(config) and not isinstance(self.sample.features, SparseRows)
        if not is_alone and (not blends or problem.classes > MOST_BLENDED_CLASSES):
            return self._alone(
                problem, self._radial(problem, np.arange(self.encoder.spatial_width), rivals=0)
            )
        mean = problem.least_squares()
        (additive, machines), (rival, held_out) = self.pool.both(
            lambda: self._additive_and_product(scaled, mean),
            lambda: (None, None) if is_alone else self._rival(problem),
        )
        if rival and held_out and self._is_outclassed(additive, mean, *held_out):
            return self._alone(problem, rival)
        may_grow = len(self.trial_rows) < len(self.sample) and not self.means.is_late()
        grown, laid = self.pool.both(
            lambda: self._additive(mean, self.sample) if may_grow else additive,
            lambda: rival.machine(rivals=1) if rival else None,
        )
        machines, notes = ([*machines, laid[0]], laid[1]) if laid else (machines, Notes())
        return Members(problem, machines, grown, self._noted(notes))

    def _alone(self, problem: Problem, radial: RadialPlanner) -> Members:
        machine, notes = radial.machine(rivals=0)
        return Members(problem, [machine], None, self._noted(notes))

    def _rival(self, problem: Problem) -> tuple[RadialPlanner, tuple[Distinct, Doubles] | None]:
        """Also the held-out scores by which it may outclass the others."""
        radial = self._radial(replace(problem, odds=()), self.spatial, rivals=1)
        return radial, None if problem.odds else radial.held_out()

    def _additive_and_product(
        self, fitted: CrossFitted | None, problem: Problem
    ) -> tuple[CrossFitted, list[Machine]]:
        additive, kernel = fitted or self._additive(problem, self.trial_rows), self.config.kernel
        is_narrow = len(self.measures) + len(self.categories) <= MOST_COLUMNS
        if kernel == "product" or (kernel == "auto" and is_narrow and not self.means.is_late()):
            return additive, [self._timed("product", lambda: self._product(additive, problem))]
        return additive, []

    def _noted(self, notes: Notes) -> Notes:
        return replace(notes, choices=self.choices, seconds=self.seconds, was_cut_short=self.means.is_late())

    def _timed(self, member: str, work: Callable[[], Result]) -> Result:
        start, result = time.perf_counter(), work()
        self.seconds[member] = self.seconds.get(member, 0) + time.perf_counter() - start
        return result

    def _radial(self, problem: Problem, columns: Ints, rivals: int) -> RadialPlanner:
        setup, is_indicator = replace(self.setup, problem=problem), self.encoder.is_indicator
        return self._timed("radial", lambda: RadialPlanner(setup, columns, is_indicator, self.means, rivals))

    def _additive(self, problem: Problem, rows: Distinct) -> CrossFitted:
        settings = problem, self.config.random_state, self.pool, self.means.is_late
        return self._timed("additive", lambda: fit_additive(rows, self.measures, self.categories, *settings))

    def _held_out(self, additive: CrossFitted, rows: Distinct) -> Doubles:
        return additive.scores(rows, self.means.session.backend(), self.pool)[0]

    def _product(self, additive: CrossFitted, problem: Problem) -> Machine:
        learned = learn_product(
            self.trial_rows,
            lambda rows: self._held_out(additive, rows),
            problem,
            self.measures,
            self.categories,
            self.encoder.is_indicator,
            self.config.random_state,
            self.pool,
            self.means.is_late,
        )
        rivals = int(self.config.kernel == "auto")
        return plan_product(replace(self.setup, problem=problem), *learned, self.means, rivals)

    def _with_target_scale(self, problem: Problem) -> tuple[Problem, CrossFitted | None]:
        """A skewed target is fitted by its logarithm if an additive model, also returned, does better so."""
        config, rows = self.config, self.trial_rows
        applies = problem.loss in ("squared", "pinball") and not problem.classes and is_free(config)
        applies &= config.scaling == config.C == "auto" and not is_wide(config, self.sample)
        if not applies or not (scale := log_scale(self.sample.target)):
            return problem, None
        problems = [replace(problem, scale=scale), problem]

        def tried(own: Problem) -> tuple[CrossFitted, Doubles]:
            fit = self._additive(own.least_squares(), rows)
            scores = self._held_out(fit, rows)
            losses = row_losses("mae" if own.levels else "mse", own, rows.target, scores, rows.weight)
            return fit, np.multiply(rows.weight, losses)

        fits, (logged, plain) = zip(*self.pool.map(tried, problems), strict=True)
        saved = plain - logged
        wins = bool(saved.mean() > LOG_EVIDENCE * saved.std() / len(saved) ** 0.5)
        change = f"{abs(saved.sum() / (plain.sum() or 1)):.1%} {'lower' if saved.sum() > 0 else 'higher'}"
        reason = f"With a logarithm, an additive model's held-out loss was {change}."
        self.choices.append(Choice(name="target", value="a logarithm" if wins else "as it is", reason=reason))
        return problems[not wins], fits[not wins]

    def _is_outclassed(
        self, additive: CrossFitted, problem: Problem, rows: Distinct, theirs: Doubles
    ) -> bool:
        scores = self._held_out(additive, rows)
        scores = np.tanh(scores / 2) if problem.classes else scores
        own, radial = (
            contest_losses(problem, None, rows.target, each, rows.weight) @ rows.weight
            for each in (scores, theirs)
        )
        if own <= OUTCLASSED * radial:
            return False
        reason = f"On the pilot's rows its squared error was {radial / own:.0%} of the additive member's."
        self.choices.append(Choice(name="members", value="radial", reason=reason))
        return True
