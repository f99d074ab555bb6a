"""From the spellings in a target column to the classes, their sizes and their weights."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

import numpy as np

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.errors import DataError
from cellsvm.features.outcomes import GAPS_AMONG_LABELS, Labels, label_key
from cellsvm.features.tallies import MAX_CLASSES, TargetTally
from cellsvm.table.names import listed
from cellsvm.table.spelling import BOOLEANS, GAPS_AMONG_NUMBERS, fold, shown
from cellsvm_schema.config import TWO_CLASS, Config

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})([.,]0+)?")
_LONGEST_SYMBOL = 2  # in labels such as a and A, or Aa and AA, the case is the meaning


@dataclass(frozen=True)
class Classes:
    labels: Labels
    counts: Ints  # of usable rows
    weight: Doubles | None
    rows_without_label: int


def find_classes(tally: TargetTally, config: Config) -> Classes:
    are_numbers = not tally.words
    slots = {} if tally.has_too_many else _slots_by_label(tally, are_numbers)
    if tally.has_too_many or len(slots) > MAX_CLASSES:
        raise DataError(
            f"The target {shown(tally.name)} has more than {MAX_CLASSES} distinct values, the limit for "
            "classes. Check that it is the right column, merge rare classes, or set scenario='regression'."
        )
    is_integer = all(map(_PLAIN_INTEGER.fullmatch, slots))
    labels = Labels([*sorted(map(int, slots))] if is_integer else [*sorted(slots)], are_numbers)
    rows, counts, mass = np.array([tally.totals[:, slots[str(label)]].sum(1) for label in labels.classes]).T
    weight = _class_weight(config, labels, mass)
    counts = (counts if weight is None else counts * (weight > 0)).astype(np.int64)
    _check_classes(tally.name, config, labels, counts)
    return Classes(labels, counts, weight, tally.rows - int(rows.sum()))


def _slots_by_label(tally: TargetTally, are_numbers: bool) -> dict[str, list[int]]:
    """A label that a file spells in several ways is one class, under its commonest spelling."""
    gaps = GAPS_AMONG_NUMBERS if are_numbers else GAPS_AMONG_LABELS
    alike: dict[object, dict[str, int]] = defaultdict(dict)
    for text, slot in tally.spellings.items():
        if fold(text) not in gaps:
            alike[label_key(text, are_numbers)][text] = slot
    slots = {}
    for key, group in alike.items():
        if isinstance(key, str):
            is_one_label = len(key) > _LONGEST_SYMBOL or key in chain(*BOOLEANS[:2])
        else:
            is_one_label = all(map(_WHOLE_NUMBER.fullmatch, group))  # 1 and 1.0, but not 2.1 and 2.10
        if is_one_label and tally.is_typed_by_people:
            _, commonest = min((-tally.totals[0, slot], text) for text, slot in group.items())
            slots[commonest] = list(group.values())
        else:
            slots.update({text: [slot] for text, slot in group.items()})
    return slots


def _check_classes(name: str, config: Config, labels: Labels, counts: Ints) -> None:
    present = [label for label, count in zip(labels.classes, counts, strict=True) if count]
    if len(present) < 2:
        held = f"only one class, {shown(present[0])}," if present else "no class"
        raise DataError(
            f"The target {shown(name)} has {held} in rows of weight above zero, and a classifier needs "
            "two. Add rows of another class, or set scenario to 'regression' or 'one_class'."
        )
    if config.scenario in TWO_CLASS and len(labels.classes) != 2:
        raise DataError(
            f"Only binary classification is supported by scenario {config.scenario!r}, but the target has "
            f"{len(labels.classes)} classes: {listed(labels.classes)}. Merge some, or use 'classification'."
        )


def class_position(labels: Labels, label: int | str, option: str) -> int:
    position = labels.position(str(label).strip())
    if position is None or np.isnan(position):
        raise DataError(
            f"{option} names {shown(label)}, which is not a class. Use one of {listed(labels.classes)}."
        )
    return int(position)


def _class_weight(config: Config, labels: Labels, mass: Doubles) -> Doubles | None:
    if config.class_weight is None:
        return None
    if config.class_weight == "balanced":
        share = mass.sum() / max(np.count_nonzero(mass), 1)
        balanced: Doubles = np.divide(share, mass, out=np.zeros(len(mass)), where=mass > 0)
        return balanced
    weight = np.ones(len(mass))
    for label, value in config.class_weight.items():
        weight[class_position(labels, label, "class_weight")] = value
    return weight
