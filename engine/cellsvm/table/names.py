"""Column names: making them, and finding one whatever its padding and letter case."""

import difflib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from cellsvm.errors import DataError
from cellsvm.table.limits import NO_LIMITS
from cellsvm.table.spelling import fold, shown

_MOST_LISTED = 10


def check_width(width: int) -> None:
    NO_LIMITS.check_shape(0, width)


def positional_names(width: int) -> list[str]:
    check_width(width)
    return [f"c{position}" for position in range(1, width + 1)]


def tidy_names(written: Sequence[object]) -> list[str]:
    """Names without padding. A column with no name is named for its position."""
    names = [
        str(name).strip() or default
        for name, default in zip(written, positional_names(len(written)), strict=True)
    ]
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise DataError(f"{count} columns are named {shown(name)}. Give each column a name of its own.")
    return names


def listed(values: Sequence[object]) -> str:
    rest = len(values) - _MOST_LISTED
    return ", ".join(map(shown, values[:_MOST_LISTED])) + (f" and {rest:,} more" if rest > 0 else "")


class Names:
    """The names of a table's columns, for looking up."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        """None stands where several names differ only in case, so that only the exact one will do."""
        positions: dict[str, int | None] = {}
        for position, key in enumerate(map(fold, self.names)):
            positions[key] = None if key in positions else position
        return positions

    def find(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._folded.get(fold(name))

    def require(self, name: str, purpose: str) -> int:
        position = self.find(name)
        if position is None:
            raise DataError(f"There is no column {shown(name)}, {purpose}. {self.hint(name)}")
        return position

    def hint(self, name: str) -> str:
        by_key = {fold(known): known for known in self.names}
        nearest = difflib.get_close_matches(fold(name), by_key, n=1)
        guess = f"Did you mean {shown(by_key[nearest[0]])}? " if nearest else ""
        if list(self.names) == positional_names(len(self.names)):
            guess += "The table was read as having no header; if it has one, set header=true. "
        return f"{guess}The columns are {listed(self.names)}."
