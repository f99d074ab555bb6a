"""Column names: making them, and finding one whatever its padding and letter case."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from cellsvm.errors import DataError
from cellsvm.table.limits import NO_LIMITS
from cellsvm.table.spelling import fold, shown

Value = TypeVar("Value")

_MOST_LISTED = 10
_JOINT = re.compile(r"(?<=[^\W\d_])[ _.-]+(?=[^\W\d_])|(?<=[^\W\d_])[ _]+(?=\d)|(?<=\d)[ _]+(?=[^\W\d_])")


def check_width(width: int) -> None:
    NO_LIMITS.check_shape(0, width)


def positional_names(width: int) -> list[str]:
    check_width(width)
    return [f"c{position}" for position in range(1, width + 1)]


def tidy_names(written: Sequence[object]) -> list[str]:
    """Names without padding. A nameless column is named for its position, and repeats are x.1, x.2 ..."""
    names = [
        str(name).strip() or default
        for name, default in zip(written, positional_names(len(written)), strict=True)
    ]
    taken, repeats = set(names), Counter[str]()
    for at, name in enumerate(names if len(taken) < len(names) else ()):
        while repeats[name] and names[at] in taken:
            names[at] = f"{name}.{repeats[name]}"
            repeats[name] += names[at] in taken
        repeats[name] += 1
        taken.add(names[at])
    return names


def listed(values: Sequence[object]) -> str:
    rest = len(values) - _MOST_LISTED
    return ", ".join(map(shown, values[:_MOST_LISTED])) + (f" and {rest:,} more" if rest > 0 else "")


def name_key(name: str) -> str:
    """Letter case, padding and what joins the words do not count: Order Date is order_date."""
    return _JOINT.sub("", fold(name))


def _keys(name: str) -> tuple[str, str]:
    return fold(name), f" {name_key(name)}"  # no folded name starts with a blank


class Names:
    """The names of a table's columns, for looking up."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        """None stands where several names share a key, so that only a closer spelling will do."""
        positions: dict[str, int | None] = {}
        for position, name in enumerate(self.names):
            for key in _keys(name):
                positions[key] = None if key in positions else position
        return positions

    def find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        return next((self._loose[key] for key in _keys(name) if key in self._loose), None)

    def places(self, wanted: Iterable[str], trained: Iterable[str]) -> dict[str, int | None]:
        """Where each of a model's columns is. If it was `trained` with x and X, neither is the other."""
        found, known = {name: self.find(name) for name in wanted}, set(trained)
        return {
            name: None if at is None or (self.names[at] != name and self.names[at] in known) else at
            for name, at in found.items()
        }

    def require(self, name: str, purpose: str) -> int:
        position = self.find(name)
        if position is None:
            raise DataError(f"There is no column {shown(name)}, {purpose}. {self.hint(name)}")
        return position

    def keyed(self, values: Mapping[str, Value], purpose: str) -> dict[str, Value]:
        """The same values, under the table's own spelling of each name."""
        return {self.names[self.require(name, purpose)]: value for name, value in values.items()}

    def hint(self, name: str) -> str:
        by_key = {fold(known): known for known in self.names}
        nearest = difflib.get_close_matches(fold(name), by_key, n=1)
        guess = f"Did you mean {shown(by_key[nearest[0]])}? " if nearest else ""
        if list(self.names) == positional_names(len(self.names)):
            guess += "The table was read as having no header; if it has one, set header=true. "
        return f"{guess}The columns are {listed(self.names)}."
