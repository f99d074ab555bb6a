"""What the plan learns from the sample and keeps for the report."""

from dataclasses import dataclass

import numpy as np

from cellsvm.features.survey import Survey
from cellsvm.report.baselines import baselines
from cellsvm.report.writing import TableFacts
from cellsvm.search.surface import surface
from cellsvm.search.trials import optimism
from cellsvm.training.budget import Budget
from cellsvm.training.contests import Recipe
from cellsvm.training.pilot import Pilot
from cellsvm_schema.report import Baselines, Candidate, Choice


@dataclass(frozen=True)
class Notes:
    facts: TableFacts
    space_name: str
    choices: list[Choice]
    candidates: list[Candidate]
    optimism: float  # the share by which the pilot's choosing flatters the held-out loss of all rows
    was_cut_short: bool
    baselines: Baselines | None


def take_notes(survey: Survey, pilot: Pilot, recipe: Recipe, budget: Budget, cells_search: bool) -> Notes:
    contests, sample = pilot.contests, pilot.sample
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
    return Notes(
        TableFacts.of(survey, sample),
        recipe.space_name,
        [*pilot.choices, *_cell_choices(pilot, budget, cells_search)],
        candidates,
        flattery * sum(map(len, final_rows)) / contests.setup.distinct_rows,
        contests.is_late(),
        baselines(recipe.problem, sample, pilot.scalings),
    )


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
