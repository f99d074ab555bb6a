"""What the plan learns from the sample and keeps for the report."""

from dataclasses import dataclass, field

import numpy as np

from cellsvm.search.trials import Outcome, optimism
from cellsvm.training.budget import Budget
from cellsvm.training.contests import Recipe
from cellsvm.training.pilot import Pilot
from cellsvm_schema.report import Choice


@dataclass(frozen=True)
class Notes:
    choices: list[Choice] = field(default_factory=list)  # for the whole model
    seconds: dict[str, float] = field(default_factory=dict)  # that each member has taken so far
    was_cut_short: bool = False
    # The rest are about the radial machine.
    space_name: str = ""
    pilot_choices: list[Choice] = field(default_factory=list)
    race: list[Outcome] = field(default_factory=list)  # the pilot's on the lattice that the cells take over
    optimism: float = 0.0  # the share by which the pilot's choosing flatters the held-out loss of all rows


def take_notes(pilot: Pilot, recipe: Recipe, budget: Budget, cells_search: bool) -> Notes:
    contests = pilot.contests
    races = [trials for _, trials in contests.history if trials.lattice is recipe.lattice]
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
    if recipe.space_name == "learned":  # the others' losses were not flattered by learning
        rivals = [trials for trials in rivals if trials.cells is contests.cells(recipe)]
    flattery = optimism([trials.losses[spot] for trials in rivals for spot in sorted(trials.losses)])
    return Notes(
        space_name=recipe.space_name,
        pilot_choices=[*pilot.choices, *_cell_choices(pilot, budget, cells_search)],
        race=list(races[-1].outcomes.values()) if races else [],
        optimism=flattery * sum(map(len, final_rows)) / contests.setup.distinct_rows,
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
