"""`plan`: everything that is decided before the cells are fitted, frozen so that any process can go on."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from cellsvm.core.arrays import Ints, positions_by_key
from cellsvm.core.hashing import uniform_draws
from cellsvm.core.lazy_records import lazy
from cellsvm.core.rows import Rows
from cellsvm.features.encoder import Encoder
from cellsvm.features.survey import Survey
from cellsvm.outputs.numbers import limits_of
from cellsvm.problems.problem import Problem
from cellsvm.report.writing import TableFacts
from cellsvm.training.additive import CrossFitted
from cellsvm.training.machines import Machine, Means
from cellsvm.training.members import plan_members
from cellsvm.training.notes import Notes
from cellsvm.training.rehearsal import Rehearsal
from cellsvm.training.session import Session
from cellsvm.training.setup import set_up
from cellsvm.training.split import Split, validated_share
from cellsvm_schema.config import Config

CELLS_PER_PART = 16
FITTING_SHARE = 0.92  # of a time limit; the rest is for assembling


@dataclass(frozen=True)
class Plan:
    config: Config
    encoder: Encoder
    problem: Problem  # the model's; a blend's members have simpler ones
    split: Split
    machines: list[Machine]  # what is trained in cells
    additive: CrossFitted | None  # with it, the model is a blend
    target_limits: tuple[float | None, float | None]
    facts: TableFacts
    notes: Notes
    deadline: float | None  # by time.time()
    chose_scenario: bool
    rehearsal: Rehearsal | None = None
    to_rehearse: Annotated[Sequence[Survey], lazy(Survey)] = field(default_factory=list)  # as the first part
    kept_members: tuple[str, ...] | None = ()  # even at weight 0, for unlike rows; None for all
    cells_per_part: int = CELLS_PER_PART  # which does not change the model

    @property
    def cells(self) -> int:
        return sum(machine.router.count for machine in self.machines)

    @property
    def folds_in_time(self) -> bool:
        return any(machine.folding.kind == "time" for machine in self.machines)

    @property
    def most_threads(self) -> int:
        return min((machine.budget.most_threads for machine in self.machines), default=1 << 16)

    @property
    def parts(self) -> int:
        return len(self._parts)

    @cached_property
    def _parts(self) -> list[tuple[Machine | None, range]]:
        """With no machine, one part gathers the rows that `assemble` needs."""
        step, no_cells = self.cells_per_part, (None, range(0))
        of_cells: list[tuple[Machine | None, range]] = [
            (machine, range(first, min(first + step, machine.router.count)))
            for machine in self.machines
            for first in range(0, machine.router.count, step)
        ]
        return [*[no_cells] * len(self.to_rehearse), *(of_cells or [no_cells])]

    def after(self, rehearsal: Rehearsal | None) -> "Plan":
        return replace(self, rehearsal=rehearsal, kept_members=rehearsal.used) if rehearsal else self

    def parts_of(self, machine: Machine) -> int:
        return -(-machine.router.count // self.cells_per_part)

    def machine_of(self, part: int) -> Machine | None:
        return self._parts[part][0]

    def cells_of(self, part: int) -> range:
        return self._parts[part][1]

    def route(self, rows: Rows) -> Iterator[tuple[int, Ints]]:
        """Each part that needs some of a batch of encoded rows, and their positions in it."""
        is_reserved, first_part = self.split.is_reserved(rows), len(self.to_rehearse)
        if not self.machines:
            yield first_part, np.flatnonzero(is_reserved | self.split.is_validated(rows))
        for machine in self.machines:
            used, own = np.arange(len(rows)), rows
            if (share := machine.budget.used_share) < 1:  # there is no time for the others
                used = np.flatnonzero(
                    is_reserved | (uniform_draws(rows.identity, self.split.seed, "use") < share)
                )
                own = rows[used]
            parts = self.parts_of(machine)
            if parts == 1:
                yield first_part, used
            else:
                routes = machine.router.for_training(machine.space.place(own.features), own.group)
                for part, pairs in positions_by_key(routes.cell // self.cells_per_part):
                    members = routes.row[pairs]
                    yield first_part + part, used[members[np.diff(members, prepend=-1) > 0]]
            first_part += parts


def plan(survey: Survey, session: Session, started: float | None = None, workers: int | None = None) -> Plan:
    """`started` is when the time limit began to run, by time.time().

    With `workers`, that many processes like this one will fit the parts, and none will hold all the rows.
    """
    setup = set_up(survey)
    config, sample = setup.config, setup.sample
    deadline = config.time_limit and (started or time.time()) + FITTING_SHARE * config.time_limit
    held_rows = len(survey.sample) if workers and not config.polish else survey.rows
    means = Means(session, survey.rows, held_rows, session.pool.threads * (workers or 1), deadline)
    session.control.on_progress(0.05, "choosing features and kernel")
    problem, machines, additive, notes = plan_members(setup, survey.encoder, means)
    rows = math.ceil(setup.distinct_rows * min((own.budget.used_share for own in machines), default=1))
    are_free = all(own.cells_search or own.folding.kind != "leave_one_out" for own in machines)
    audited_only = additive is None and machines[0].is_learned
    may_clip = (
        config.scaling == config.gamma == config.C == "auto" and not problem.classes and survey.encoder.target
    )
    return Plan(
        config,
        survey.encoder,
        problem,
        replace(setup.split, validated_share=validated_share(rows, problem.outputs, audited_only, are_free)),
        machines,
        additive,
        limits_of(sample.target) if may_clip else (None, None),
        TableFacts.of(survey, sample),
        notes,
        deadline,
        survey.chose_scenario,
    )
