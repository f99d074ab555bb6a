"""One cell's rows made ready for the back end, and its solutions turned back into scores and terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.rows import Distinct
from cellsvm.problems.problem import Problem, Task
from cellsvm.scorers.expansion import Term, sum_terms
from cellsvm.solvers.backend import Backend, Points, Request, Solution
from cellsvm.solvers.folds import NEVER, FoldKind, Folds, deal, leave_one_out, no_folds

PROBES = 48


@dataclass(frozen=True)
class Folding:
    kind: FoldKind
    count: int
    seed: int
    lone_classes: tuple[int, ...] = ()  # too small to validate: holding one out would remove its class


@dataclass(frozen=True)
class Block:
    """A task with all that a request for it needs."""

    task: Task
    points: Points
    folds: Folds

    def request(self, kernel: Kernel, C: float, tol: float, deadline: float, **start: Any) -> Request:
        return Request(self.points, self.task.dual, self.folds, kernel, C, tol, deadline=deadline, **start)


def typical_distance(points: Floats, backend: Backend) -> float:
    """The median distance between distinct points, from a few of them."""
    some = points[:: -(-len(points) // PROBES)]
    squared = backend.squared_distances(some, some)
    apart = squared[squared > 0]
    return float(np.sqrt(np.partition(apart, len(apart) // 2)[len(apart) // 2])) if len(apart) else 1.0


class Cell:
    """`rows` are in the model's space. Only those marked `wanted` get held-out scores that count."""

    def __init__(
        self,
        rows: Distinct,
        wanted: Flags,
        problem: Problem,
        folding: Folding,
        backend: Backend,
        offset: Doubles | None = None,
    ) -> None:
        kept = (
            np.isin(rows.target, folding.lone_classes) if folding.lone_classes else np.zeros(len(rows), bool)
        )
        # Under the squared loss, rows that differ only in their target are one point with their mean.
        starts = rows.point_starts() if problem.loss == "squared" else np.ones(len(rows), bool)
        wanted = np.logical_and.reduceat(wanted & ~kept, np.flatnonzero(starts))[np.cumsum(starts) - 1]
        if folding.kind == "leave_one_out" and wanted.any() and not wanted.all():
            order = np.argsort(wanted, kind="stable")
            rows, wanted, kept, starts = rows[order], wanted[order], kept[order], starts[order]
            offset = None if offset is None else offset[:, order]
        self.rows, self.problem, self.backend = rows, problem, backend
        self.point: Ints = np.cumsum(starts, dtype=np.int64) - 1  # of each row
        self.first_row: Ints = np.flatnonzero(starts)  # of each point
        self.features = rows.features if starts.all() else rows.features[starts]
        self.weight: Doubles = np.add.reduceat(rows.weight, self.first_row)
        self.is_repeated: Flags = np.add.reduceat(rows.copies, self.first_row) > 1
        self.offset = None if offset is None else offset[:, starts]
        self.folds = self._fold(folding, wanted[starts], kept[starts])
        self.scored: Flags = wanted[starts] & (self.folds.fold != NEVER)
        self.spread = typical_distance(self.features, backend)
        self.intercept, tasks = problem.pose(rows.target, rows.weight, self.point, self.offset)
        everyone = backend.load(self.features)
        self.blocks = [
            Block(
                task,
                everyone if isinstance(task.members, slice) else backend.load(self.features[task.members]),
                self.folds[task.members],
            )
            for task in tasks
        ]

    def __len__(self) -> int:
        return len(self.features)

    def _fold(self, folding: Folding, wanted: Flags, kept: Flags) -> Folds:
        if folding.count == 1 or len(self) == 1:
            return no_folds(len(self))
        if folding.kind == "leave_one_out":
            return leave_one_out(wanted)
        rows, first = self.rows, self.first_row
        order = rows.time[first] if folding.kind == "time" else rows.number[first].astype(np.float64)
        stratum = np.nan_to_num(rows.target[first])
        return deal(folding.kind, folding.count, rows.group[first], stratum, order, kept, folding.seed)

    def unfolded_blocks(self) -> list[Block]:
        return [replace(block, folds=no_folds(len(block.points))) for block in self.blocks]

    def scores(self, pieces: Sequence[Doubles]) -> Doubles:
        """[outputs, points] from an [outputs, members] array for each block."""
        scores = np.repeat(self.intercept[:, None], len(self), axis=1)
        for block, piece in zip(self.blocks, pieces, strict=True):
            for output, own in zip(block.task.outputs, piece, strict=True):
                scores[output, block.task.members] += own
        return scores if self.offset is None else scores + self.offset

    def held_out(self, kernel: Kernel, solutions: Sequence[Solution]) -> Doubles:
        """[outputs, points], valid at the scored points."""
        scores = self.scores([solution.held_out for solution in solutions])
        for fit in range(len(self.folds.trained)) if self.problem.pairs else ():
            # A pair's solve scores only its own two classes, and the vote needs them all.
            held = np.flatnonzero(self.scored & (self.folds.fold == fit))
            terms = self.terms(kernel, [solution.coefficients[:, fit] for solution in solutions])
            across = sum_terms(terms, self.features, self.features[held], len(scores), self.backend)
            is_outside = np.ones(scores.shape, bool)
            for block in self.blocks:
                is_outside[block.task.outputs[0], block.task.members] = False
            scores[:, held] += across * is_outside[:, held]
        return scores

    def terms(self, kernel: Kernel, coefficients: Sequence[Doubles]) -> list[Term]:
        """From an [outputs, members] array for each block. Rows are positions among the points.

        With pairs, each class's points make a term that feeds only that class's pairs.
        """
        whole = np.zeros((self.problem.outputs, len(self)), np.float32)
        for block, piece in zip(self.blocks, coefficients, strict=True):
            for output, own in zip(block.task.outputs, piece, strict=True):
                whole[output, block.task.members] = own
        support = np.flatnonzero(whole.any(axis=0))
        owner = self.rows.target[self.first_row[support]] if self.problem.pairs else np.zeros(len(support))
        terms = []
        for rows in (support[owner == value] for value in np.unique(owner)):
            own = whole.take(rows, axis=1)
            outputs = np.flatnonzero(own.any(axis=1))
            terms.append(Term(kernel, rows, outputs, own[outputs]))
        return terms
