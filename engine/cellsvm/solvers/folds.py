"""Folds are masks over a cell's points. Points that share a group are always in one fold."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Hashes, Ints
from cellsvm.core.hashing import uniform_draws

FoldKind = Literal["stratified", "random", "blocks", "grouped", "time", "leave_one_out"]
NEVER = -1
PANEL_SHARE = 0.75  # of the points: if their groups begin in the first half, no period can keep groups whole


@dataclass(frozen=True)
class Folds:
    fold: Ints  # the fit that validates each point, or NEVER
    trained: Flags  # [fits, points]
    # one fit; the validated points come last, and each is left out in closed form
    leave_one_out: bool = False

    def __getitem__(self, points: Ints | slice) -> "Folds":
        return Folds(self.fold[points], np.ascontiguousarray(self.trained[:, points]), self.leave_one_out)


def no_folds(points: int) -> Folds:
    return Folds(np.full(points, NEVER), np.ones((1, points), bool))


def leave_one_out(validated: Flags) -> Folds:
    return Folds(np.where(validated, 0, NEVER), np.ones((1, len(validated)), bool), leave_one_out=True)


def lone_classes(target: Doubles, group: Hashes) -> list[int]:
    """The classes whose rows are all in one group, so that holding it out would remove the class."""
    classes, first, position = np.unique(target, return_index=True, return_inverse=True)
    elsewhere = np.bincount(position, group != group[first][position])
    return [int(lone) for lone in classes[elsewhere == 0]]


def deal(
    kind: FoldKind, count: int, group: Hashes, stratum: Doubles, order: Doubles, kept: Flags, seed: int
) -> Folds:
    """`count` folds, or as many as there are groups. `order` is what blocks and time go by.

    Points marked `kept` are trained on in every fold.
    """
    groups, first, member, sizes = np.unique(
        group, return_index=True, return_inverse=True, return_counts=True
    )
    if kind == "time":
        earliest = np.full(len(groups), np.inf)
        np.minimum.at(earliest, member, order)
        is_panel = (earliest[member] < np.median(order)).mean() > PANEL_SHARE
        return _forward(order if is_panel else earliest[member], count)
    count = min(count, len(groups))
    if count < 2:
        return no_folds(len(group))
    draw = uniform_draws(groups, seed, "folds")
    fold = np.empty(len(groups), np.int64)
    if kind == "blocks":
        fold[np.argsort(order[first])] = np.arange(len(groups)) * count // len(groups)
    else:
        keys = {"stratified": (draw, stratum[first]), "grouped": (draw, -sizes), "random": (draw,)}[kind]
        fold[np.lexsort(keys)] = np.arange(len(groups)) % count
    fold = np.where(kept, NEVER, fold[member])
    return Folds(fold, fold != np.arange(count)[:, None])


def _forward(time: Doubles, count: int) -> Folds:
    """count + 1 periods; each after the first is validated by a fit on all those before it."""
    starts = np.unique(np.sort(time)[np.arange(count + 1) * len(time) // (count + 1)])
    if len(starts) < 2:
        return no_folds(len(time))
    period = np.searchsorted(starts, time, side="right") - 1
    return Folds(period - 1, period <= np.arange(len(starts) - 1)[:, None])
