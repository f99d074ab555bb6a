"""The fitted, stored road from a table's columns to finite float32 features. Scaling comes later."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cellsvm.arrays import Doubles, Flags, Floats, Hashes, Ints
from cellsvm.errors import DataError
from cellsvm.features.batches import Piece, cells_of
from cellsvm.features.cells import Cells, TableCells
from cellsvm.features.codes import Categories, Code
from cellsvm.features.hashing import hash_rows, hash_texts, mix
from cellsvm.features.matching import Matcher
from cellsvm.features.numbers import Numbers
from cellsvm.features.outcomes import Clock, Outcomes, read_group, read_target
from cellsvm.rows import Rows
from cellsvm.table import as_table, reading_of
from cellsvm.table.names import Names
from cellsvm.table.spelling import category_of
from cellsvm_schema.reading import InputColumn

MEAN_FOLDS = 10


def mean_fold(group: Hashes) -> Ints:
    """The fold whose targets a row's target means must not have seen."""
    return (mix(group) % np.uint64(MEAN_FOLDS)).astype(np.int64)


@dataclass(frozen=True)
class Encoder:
    inputs: list[InputColumn]  # every feature column in the table's order, unused ones too
    sources: Ints  # for each feature, its position in `inputs`
    is_indicator: Flags  # for each feature, whether it is only ever 0 or 1
    numbers: Numbers  # the first features
    codes: list[Code]  # the rest
    layout: list[str]  # every column of the training table; the positions below are in it
    outcomes: Outcomes
    group: int | None
    clock: Clock | None

    @property
    def target(self) -> str | None:
        return None if self.outcomes.target is None else self.layout[self.outcomes.target]

    @property
    def classes(self) -> list[int | str] | None:
        return None if self.outcomes.labels is None else self.outcomes.labels.classes

    def features(self, data: Any) -> Floats:
        """[rows, features] from a table, a frame, an array, or a list of dicts or lists."""
        blocks = [self._encode(cells) for cells in self._matcher.open(data)]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def targets(self, table: pa.Table) -> Doubles:
        """Each row's class position or number; NaN where it has none."""
        if self.target is None:
            raise DataError("The model has no target, so there is nothing to score it against.")
        table = as_table(table)
        names, reading = table.column_names, reading_of(table)
        source = Names(names).require(self.target, "which is the model's target")
        if not reading.header and len(names) == len(self.inputs):
            raise DataError(f"The rows hold only the model's {len(names)} inputs. Add the target column.")
        return read_target(
            TableCells(table.columns, names, range(len(table)), reading), source, self.outcomes.labels
        )

    def training_rows(self, table: pa.Table, first_row: int) -> Rows:
        """The usable rows of a batch of the training table, which starts at row `first_row`."""
        return self.rows_of([Piece.usable_in(cells, self.outcomes) for cells in cells_of(table, first_row)])

    def rows_of(self, pieces: Sequence[Piece]) -> Rows:
        bounds = [0, *accumulate(len(piece.cells) for piece in pieces)]
        features = np.empty((bounds[-1], len(self.sources)), np.float32)
        identities, groups = [], []
        for piece, (start, stop) in zip(pieces, pairwise(bounds), strict=True):
            identity, group = self._encode_for_training(piece.cells, features[start:stop])
            identities.append(identity)
            groups.append(group)
        number = np.concatenate([piece.cells.row_numbers for piece in pieces])
        clock = self.clock
        return Rows(
            number=number,
            features=features,
            target=np.concatenate([piece.target for piece in pieces]),
            weight=np.concatenate([piece.weight for piece in pieces]),
            identity=np.concatenate(identities),
            group=np.concatenate(groups),
            time=np.concatenate([clock.read(piece.cells) for piece in pieces])
            if clock
            else number.astype(float),
        )

    def input_cells(self, cells: TableCells) -> TableCells:
        """From the training table's columns to those of `inputs`."""
        columns = [cells.columns[position] for position in self._positions]
        return TableCells(columns, self._matcher.names, cells.row_numbers, cells.reading)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.inputs, self.layout)

    @cached_property
    def _positions(self) -> list[int]:
        names = Names(self.layout)
        return [names.require(column.name, "an input of the model") for column in self.inputs]

    @cached_property
    def _spans(self) -> list[tuple[Code, slice]]:
        bounds = accumulate((len(code.is_indicator) for code in self.codes), initial=self.numbers.width)
        return [(code, slice(*span)) for code, span in zip(self.codes, pairwise(bounds), strict=True)]

    def _encode(self, cells: Cells, out: Floats | None = None) -> Floats:
        if out is None:
            out = np.empty((len(cells), len(self.sources)), np.float32)
        self.numbers.encode(cells, out[:, : self.numbers.width])
        for code, span in self._spans:
            out[:, span] = code.encode(cells)
        return out

    def _encode_for_training(self, table_cells: TableCells, out: Floats) -> tuple[Hashes, Hashes]:
        """Fill `out`, with target means that never saw the row's group. Returns identities and groups."""
        cells = self.input_cells(table_cells)
        self._encode(cells, out)
        out += 0  # -0.0 becomes 0.0, so that equal rows have equal bits
        compact = [
            (code, code.means, slice(span.start + code.table.shape[1], span.stop))
            for code, span in self._spans
            if isinstance(code, Categories) and code.means is not None
        ]
        for _, _, span in compact:
            out[:, span] = 0
        identity = hash_rows(out)
        for code, _, _ in compact:  # different categories can have the same compact features
            texts = cells.texts(code.source)
            identity = mix(identity ^ hash_texts([category_of(text) for text in texts.distinct])[texts.codes])
        group = read_group(table_cells, self.group, identity)
        for code, means, span in compact:
            out[:, span] = means[mean_fold(group), code.rows_of(cells)]
        return identity, group
