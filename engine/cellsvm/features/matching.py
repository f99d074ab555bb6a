"""Finding a model's inputs in the rows that it is asked about: by name, or else by position."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.features.sparse_input import dense_blocks
from cellsvm.features.values import ListValues, RawValues, TableValues, slices
from cellsvm.table import as_table, reading_of
from cellsvm.table.columns import texts_in
from cellsvm.table.frames import as_matrix, check_rows
from cellsvm.table.metadata import renamed
from cellsvm.table.names import Names, listed, positional_names
from cellsvm.table.sparse import sparse_position
from cellsvm_schema.reading import InputColumn, Reading


class Matcher:
    def __init__(self, inputs: Sequence[InputColumn], layout: Sequence[str]) -> None:
        """`layout` is every column of the training table, the target too."""
        self.names = [column.name for column in inputs]
        self.used = {column.name for column in inputs if column.used}
        self.layout = layout

    def open(self, data: Any, first_row: int) -> Iterator[RawValues]:
        if isinstance(data, list | tuple):
            if data and isinstance(data[0], Mapping):
                yield ListValues(self._with_exact_keys(data, first_row), self.names, self.names, first_row)
            else:
                check_rows(data[:1], (list, tuple, np.ndarray), first_row)
                order = self._by_position(
                    len(data[0]) if data else len(self.names), f"Row {first_row + 1} has"
                )
                check_rows(data, (list, tuple, np.ndarray), first_row)
                yield ListValues(data, order, self.names, first_row)
        elif isinstance(data, np.ndarray) and (matrix := as_matrix(data)).dtype.kind in "fiub":
            yield ListValues(matrix, self._by_position(matrix.shape[1]), self.names, first_row)
        else:
            table = as_table(data)
            if not table.num_columns:
                raise DataError(f"There are no rows with columns. The model takes {listed(self.names)}.")
            if (sparse := sparse_position(table)) is not None:
                for start, block in dense_blocks(table, sparse, len(self.names), first_row):
                    yield ListValues(block, range(len(self.names)), self.names, start)
                return
            reading = reading_of(table)
            if reading.header:
                places = self._by_name(table.column_names)
            else:
                places = dict(zip(self.names, self._by_place_in(table, reading), strict=True))
            if reading.types or reading.date_orders:
                reading = renamed(reading, table.column_names, places)
            for start, piece in slices(table):
                columns = piece.columns
                found = [None if at is None else columns[at] for at in places.values()]
                numbers = range(first_row + start, first_row + start + len(piece))
                yield TableValues(found, self.names, numbers, reading)

    def _by_place_in(self, table: pa.Table, reading: Reading) -> Sequence[int]:
        """Lines that end with a delimiter have one cell more, which is empty."""
        width, inputs = table.num_columns, len(self.names)
        if width != inputs + 1 or not reading.delimiter or any(texts_in(table[inputs]).distinct):
            return self._by_position(width)
        if self.layout == positional_names(width) and self.layout[:inputs] != self.names:
            raise DataError(
                f"Every line ends with {reading.delimiter!r}. The rows could be the model's {inputs} inputs, "
                f"or its {width} training columns with a gap in the last. Remove that mark, or write ? for "
                "the gap."
            )
        return range(inputs)

    def _by_position(self, width: int, where: str = "The rows have") -> Sequence[int]:
        if width == len(self.names):
            return range(width)
        if width == len(self.layout) and self.layout == positional_names(width):
            return [int(name[1:]) - 1 for name in self.names]  # a headerless file with its target still in it
        raise DataError(
            f"{where} {width} unnamed columns, but the model takes {len(self.names)}: "
            f"{listed(self.names)}. Give them in that order, or name them."
        )

    def _by_name(self, given: Sequence[str], where: str = "The rows have") -> dict[str, int | None]:
        places = Names(given).places(self.names, self.layout)
        missing = [name for name, at in places.items() if at is None and name in self.used]
        if not missing:
            return places
        found = set(places.values())
        is_all_new = found == {None} and len(given) == len(self.names)
        if is_all_new and self.layout[: len(given)] == positional_names(len(given)):
            return {name: at for at, name in enumerate(self.names)}  # the model never had names to go by
        strangers = [name for at, name in enumerate(given) if at not in found]
        unused = f" Columns that it does not use: {listed(strangers)}." if strangers else ""
        raise DataError(
            f"{where} no column {listed(missing)}, which the model needs. "
            f"Add it, with empty cells or null for gaps.{unused}"
        )

    def _with_exact_keys(self, records: Sequence[Any], first_row: int) -> Sequence[Mapping[str, Any]]:
        check_rows(records, Mapping, first_row)
        keys_for: dict[tuple[Any, ...], dict[str, Any]] = {}
        exact = []
        for number, record in enumerate(records, first_row + 1):
            if not self.used <= record.keys():
                given = tuple(record)
                if given not in keys_for:
                    places = self._by_name(list(map(str, given)), f"Row {number} has")
                    keys_for[given] = {name: given[at] for name, at in places.items() if at is not None}
                record = {name: record[key] for name, key in keys_for[given].items()}
            exact.append(record)
        return exact
