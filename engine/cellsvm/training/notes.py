"""What the plan learns from the sample and keeps for the outputs and the report."""

from dataclasses import dataclass

import numpy as np

from cellsvm.core.sparse_rows import Features
from cellsvm.features.survey import Survey
from cellsvm.report.baselines import baselines
from cellsvm.search.surface import surface
from cellsvm.search.trials import optimism
from cellsvm.training.budget import Budget
from cellsvm.training.contests import Recipe
from cellsvm.training.pilot import Pilot
from cellsvm_schema.report import Baselines, Candidate, Choice

PROBE_ROWS = 128
ON_LIMIT = 0.01  # the share of targets on their extreme that marks it as a limit, such as a cap or zero


@dataclass(frozen=True)
class Notes:
    rows: int
    rows_without_target: int
    rows_without_weight: int
    space_name: str
    choices: list[Choice]
    candidates: list[Candidate]
    optimism: float  # the share by which the pilot's choosing flatters the held-out loss of all rows
    was_cut_short: bool
    baselines: Baselines | None
    probes: Features  # a few encoded rows
    target_limits: tuple[float | None, float | None]


def take_notes(survey: Survey, pilot: Pilot, recipe: Recipe, budget: Budget, cells_search: bool) -> Notes:
    contests, config, sample = pilot.contests, pilot.config, pilot.sample
    candidates = [
        candidate
        for own, trials in contests.history
        for candidate in surface(
            "pilot",
            own.space_name,
            own.problem,
            trials.lattice,
            [(cell.spread, 1, list(trials.outcomes.values())) for cell in trials.cells],
        )
    ]
    final_rows = [cell.rows.number for cell in contests.cells(recipe)]
    rivals = [
        trials
        for own, trials in contests.history
        if own.problem == recipe.problem
        and all(
            np.array_equal(cell.rows.number, rows)
            for cell, rows in zip(trials.cells, final_rows, strict=False)
        )
    ]
    if (
        recipe.space_name == "learned"
    ):  # its rivals' losses were not flattered by learning, so they never compete
        rivals = [trials for trials in rivals if trials.cells is contests.cells(recipe)]
    flattery = optimism([trials.losses[spot] for trials in rivals for spot in sorted(trials.losses)])
    is_free = (
        config.scaling == config.gamma == config.C == "auto"
        and not recipe.problem.classes
        and survey.encoder.target
    )
    return Notes(
        survey.rows,
        survey.rows_without_target,
        survey.rows_without_weight,
        recipe.space_name,
        [*pilot.choices, *_cell_choices(pilot, budget, cells_search)],
        candidates,
        flattery * sum(map(len, final_rows)) / contests.setup.distinct_rows,
        contests.is_late(),
        baselines(recipe.problem, sample, pilot.scalings),
        sample.features[:PROBE_ROWS].copy(),
        (_limit(pilot, sample.target.min()), _limit(pilot, sample.target.max())) if is_free else (None, None),
    )


def _limit(pilot: Pilot, extreme: float) -> float | None:
    count = np.count_nonzero(pilot.sample.target == extreme)
    return float(extreme) if count >= max(ON_LIMIT * len(pilot.sample), 5) else None


def _cell_choices(pilot: Pilot, budget: Budget, cells_search: bool) -> list[Choice]:
    if pilot.config.cells != "auto":
        return []
    rows = pilot.contests.setup.distinct_rows
    if budget.workload.tuples:
        return [Choice(name="cells", value="none", reason="A weight vector takes time linear in the rows.")]
    if budget.cells == 1:
        return [
            Choice(name="cells", value="none", reason=f"{rows:,} distinct rows are few enough for one solve.")
        ]
    search = (
        "Each searches for itself."
        if cells_search
        else "Each takes the pilot's gamma relative to its own distances."
    )
    reason = f"About {rows:,} distinct rows are split into {budget.cells:,} cells with halos. {search}"
    return [Choice(name="cells", value=budget.method, reason=reason)]
