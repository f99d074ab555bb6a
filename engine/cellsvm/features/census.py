"""A survey's first two walks: the census of the target, and the tally of the numbers, which draws the sample.

The second is a sum over spans of rows, so threads or workers can share it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import ArrowTable, Doubles, Flags, Ints
from cellsvm.core.hashing import mix, uniform_draws
from cellsvm.core.pool import Pool
from cellsvm.errors import DataError
from cellsvm.features.batches import Batches, Piece, all_values, values_of
from cellsvm.features.classes import class_position, find_classes
from cellsvm.features.columns import Columns, assign_roles
from cellsvm.features.outcomes import Outcomes, read_weight
from cellsvm.features.sparse_fitting import sparse_roles
from cellsvm.features.tallies import NumberTally, TargetTally
from cellsvm.features.values import TableValues
from cellsvm.table.sparse import is_sparse
from cellsvm_schema.config import WITH_CLASSES, Config
from cellsvm_schema.reading import Reading
from cellsvm_schema.roles import Roles

FEWEST_OF_A_CLASS = 50
PIECES_PER_THREAD = 8  # that are held at once


@dataclass(frozen=True)
class SpanTally:
    tally: NumberTally
    sampled: ArrowTable
    numbers: Ints  # of the sampled rows


@dataclass(frozen=True)
class Census:
    """What the columns with a role tell."""

    config: Config  # with its scenario settled
    columns: Columns
    outcomes: Outcomes
    all_rows: int
    rows_without_target: int
    counts: Ints  # usable rows of each class, or one count where there are no classes
    sample_size: int
    is_sparse: bool
    reading: Reading
    extreme_targets: dict[float, int]

    def picks(self, piece: Piece) -> Flags:
        """The rows that are in the sample, which follows from each one's number and class alone."""
        if (share := self.sample_size / self.counts.sum()) >= 1:
            return np.ones(len(piece.target), bool)
        shares = np.maximum(share, FEWEST_OF_A_CLASS / np.maximum(self.counts, 1))
        hashes = mix(np.asarray(piece.raw.row_numbers, np.uint64))
        draws = uniform_draws(hashes, self.config.random_state, "sample")
        is_picked: Flags = draws < shares[piece.target.astype(np.int64) if self.outcomes.labels else 0]
        return is_picked

    def tally(
        self, raws: Iterable[TableValues], pool: Pool
    ) -> tuple[NumberTally, list[Piece], list[Doubles]]:
        """Also the sampled rows of each piece, and their numbers, [columns, rows]."""

        def read(raw: TableValues) -> tuple[NumberTally, Piece, Doubles]:
            piece = Piece.usable_in(raw, self.outcomes)
            (tally, block), is_picked = NumberTally.of(piece.raw, self.columns.features), self.picks(piece)
            return tally, piece.where(is_picked), block if is_picked.all() else block[:, is_picked]

        waiting, found = iter(raws), []
        while some := list(islice(waiting, PIECES_PER_THREAD * pool.threads)):
            found += pool.map(read, some)
        tallies, pieces, blocks = zip(*found, strict=True)
        return reduce(NumberTally.then, tallies), list(pieces), list(blocks)

    def tally_span(self, table: pa.Table, first_row: int, pool: Pool) -> SpanTally:
        tally, pieces, _ = self.tally(values_of(table, first_row), pool)
        sampled = pa.concat_tables(pa.table(piece.raw.columns, piece.raw.names) for piece in pieces)
        return SpanTally(tally, sampled, np.concatenate([piece.raw.row_numbers for piece in pieces]))

    def sampled_in(self, span: SpanTally) -> TableValues:
        return TableValues(span.sampled.columns, span.sampled.column_names, span.numbers, self.reading)


def take_census(batches: Batches, roles: Roles, config: Config, sample_size: Callable[[int], int]) -> Census:
    """It refuses bad roles and targets. All columns but the target and the weight may be left empty."""
    walk = all_values(batches)
    first = next(walk, None)
    if first is None:
        raise DataError("The table has no rows. Send a table with data in it.")
    sparse = next((at for at, column in enumerate(first.columns) if is_sparse(column.type)), None)
    if sparse is not None:
        roles = sparse_roles(first, sparse, roles, config)
        if config.scaling == "auto" and (config.gamma, config.C) != ("auto", "auto"):
            # As in LIBSVM, whose parameters they may be.
            config = config.model_copy(update={"scaling": "none"})
    columns = assign_roles(first.names, roles, config)
    target = columns.target
    tally = None if target is None else TargetTally(target, first.names[target], config)
    rows = weighted = 0
    for raw in chain([first], walk):
        weight = read_weight(raw, columns.weight)
        rows += len(raw)
        weighted += int(np.count_nonzero(weight))
        if tally:
            tally.add(raw, weight)
    if not weighted:
        raise DataError("Every row's weight is zero, so there are no rows to learn from. Give some a weight.")
    outcomes, without_target, counts = (
        Outcomes(columns.target, columns.weight, None, None),
        0,
        np.array([weighted]),
    )
    if tally:
        config = tally.settle()
        without_target, counts = rows - tally.numbers, np.array([tally.weighted_numbers])
    if tally and config.scenario in WITH_CLASSES:
        classes = find_classes(tally, config)
        outcomes = Outcomes(columns.target, columns.weight, classes.labels, classes.weight)
        without_target, counts = classes.rows_without_label, classes.counts
        if config.normal_class is not None:
            position = class_position(classes.labels, config.normal_class, "normal_class")
            config = config.model_copy(update={"normal_class": classes.labels.classes[position]})
    if not counts.sum():
        raise DataError("There are no rows with both a target and a weight above zero. Give some rows both.")
    return Census(
        config=config,
        columns=columns,
        outcomes=outcomes,
        all_rows=rows,
        rows_without_target=without_target,
        counts=counts,
        sample_size=sample_size(int(counts.sum())),
        is_sparse=sparse is not None,
        reading=first.reading,
        extreme_targets=tally.extremes if tally else {},
    )
