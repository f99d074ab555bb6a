"""The columns with a role, as numbers: target, weight, group and time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellsvm.core.arrays import Doubles, Hashes
from cellsvm.core.hashing import hash_texts
from cellsvm.features.values import RawValues
from cellsvm.table.columns import spread
from cellsvm.table.names import listed
from cellsvm.table.spelling import category_of, fold, number_of
from cellsvm_schema.reading import DateOrder

GAPS_AMONG_LABELS = ("", "?")  # NA and the like can be labels


def label_key(text: str, are_numbers: bool) -> str | float | None:
    """What the spellings of one label have in common."""
    return number_of(text.replace(",", "."), ".") if are_numbers else fold(text).removesuffix(".")


@dataclass(frozen=True)
class Labels:
    """The classes, and how to tell which of them a text names."""

    classes: list[int | str]
    are_numbers: bool  # then NA is a gap, and 1.0 can name the class 1

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {str(label): position for position, label in enumerate(self.classes)}

    @cached_property
    def _loose(self) -> dict[str | float | None, int | None]:
        positions: dict[str | float | None, int | None] = {}
        for label, position in self._exact.items():
            key = label_key(label, self.are_numbers)
            positions[key] = None if key in positions else position
        return positions

    def position(self, text: str) -> float | None:
        """NaN for a gap, and None for an unknown label."""
        if text in self._exact:
            return self._exact[text]
        key = label_key(text, self.are_numbers)
        if text in GAPS_AMONG_LABELS or key != key:
            return np.nan
        return None if key is None else self._loose.get(key)


def read_target(raw: RawValues, source: int, labels: Labels | None) -> Doubles:
    """A class's position or a number for each row; NaN where the row has no target."""
    if labels is None:
        values = raw.numbers([source])
        raw.refuse_infinite(values, [source])
        return values[:, 0]
    texts = raw.texts(source)
    positions, unknown = spread([labels.position(text) for text in texts.distinct], texts)
    if len(unknown):
        raw.refuse(unknown[0], source, f"is not a class of the model, which has {listed(labels.classes)}")
    return positions


def read_truth(raw: RawValues, source: int, labels: Labels | None) -> tuple[Doubles, list[str]]:
    """As `read_target`, with the labels that training lacked, whose positions follow the classes'.

    Where most rows have such a label, the column is not the model's, and is refused.
    """
    if labels is None:
        return read_target(raw, source, None), []
    texts = raw.texts(source)
    places: dict[object, int] = {}
    unseen: list[str] = []

    def place(text: str) -> float:
        if (position := labels.position(text)) is not None:
            return position
        key = label_key(text, labels.are_numbers)
        if (key := fold(text) if key is None else key) not in places:
            places[key] = len(labels.classes) + len(unseen)
            unseen.append(text)
        return places[key]

    positions = spread(list(map(place, texts.distinct)), texts).values
    is_unseen = positions >= len(labels.classes)
    if 2 * is_unseen.sum() > np.isfinite(positions).sum():
        reason = f"is not a class of the model, nor are most rows' labels. It has {listed(labels.classes)}"
        raw.refuse(int(is_unseen.argmax()), source, reason)
    return positions, unseen


def read_weight(raw: RawValues, source: int | None) -> Doubles:
    if source is None:
        return np.ones(len(raw))
    weight = raw.numbers([source])[:, 0]
    if not (is_valid := np.isfinite(weight) & (weight >= 0)).all():
        reason = "is not a weight. Every row needs a finite weight of 0 or more; 0 leaves the row out"
        raw.refuse(int(is_valid.argmin()), source, reason)
    return weight


def read_group(raw: RawValues, source: int | None, identity: Hashes) -> Hashes:
    """A row with no group is grouped with its own copies."""
    if source is None:
        return identity
    texts = raw.texts(source)
    keys = [category_of(text) for text in texts.distinct]
    is_gap = np.array([not key for key in keys], bool)
    return np.where(is_gap[texts.codes], identity, hash_texts(keys)[texts.codes])


@dataclass(frozen=True)
class Clock:
    """How the time column is written."""

    source: int
    has_dates: bool
    order: DateOrder | None

    def read(self, raw: RawValues) -> Doubles:
        time = raw.seconds(self.source, self.order) if self.has_dates else raw.numbers([self.source])[:, 0]
        if not (is_valid := np.isfinite(time)).all():
            raw.refuse(int(is_valid.argmin()), self.source, "is no time. Give every row a date or a number")
        return time


@dataclass(frozen=True)
class Outcomes:
    """Where the target and the weight are in the training table, and what they mean."""

    target: int | None
    weight: int | None
    labels: Labels | None
    class_weight: Doubles | None

    def read(self, raw: RawValues) -> tuple[Doubles, Doubles]:
        """Each row's target, and its weight: 0 for a row that training leaves out."""
        weight = read_weight(raw, self.weight)
        if self.target is None:
            return np.zeros(len(raw)), weight
        target = read_target(raw, self.target, self.labels)
        is_gap = np.isnan(target)
        weight[is_gap] = 0
        if self.class_weight is not None:
            weight *= self.class_weight[np.where(is_gap, 0, target).astype(np.int64)]
        return target, weight
