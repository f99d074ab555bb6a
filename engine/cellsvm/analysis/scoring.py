"""Answers for a scored file: led by the caller's own columns, and with each row's reasons."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

import pyarrow as pa

from cellsvm.analysis.explanation import explain
from cellsvm.core.control import Control
from cellsvm.errors import LimitError
from cellsvm.model import Model
from cellsvm.outputs.prediction import MOST_REASONS, Extra, Prediction
from cellsvm.table import as_table
from cellsvm.table.frames import columns_of, from_columns
from cellsvm.table.names import Names, name_key
from cellsvm.table.sparse import is_sparse
from cellsvm_schema.analysis import ExplainOptions
from cellsvm_schema.resources import PredictOptions

EXPLAINED_AT_ONCE = 128  # rows, between which a cancel is noticed


def score(
    model: Model,
    table: pa.Table,
    options: PredictOptions,
    threads: int | None,
    first_row: int,
    control: Control,
    device: str,
) -> Prediction:
    extras = [name for name in options.outputs if name != "reasons"]
    kept = kept_columns(model, [table], options.keep) if options.keep else None
    answer = model.predict(table, extras, options.coverage, threads, first_row, control, device)
    answer.kept = kept
    answer.reasons = _reasons(model, table, threads, control) if "reasons" in options.outputs else None
    return answer


def named_in(piece: Any, keep: Sequence[str]) -> Any:
    """No more of a table, or of a list of rows, than `kept_columns` needs. The rest can then be freed."""
    keys = set(map(name_key, keep))
    is_kept = cache(lambda name: "*" in keep or name_key(name) in keys)
    if isinstance(piece, pa.Table):
        return piece.select(list(filter(is_kept, piece.column_names)))
    return [
        {name: row[name] for name in filter(is_kept, row)} if isinstance(row, dict) else row for row in piece
    ]


def kept_columns(model: Model, pieces: Sequence[Any], keep: Sequence[str]) -> pa.Table:
    """From consecutive tables, or consecutive lists of rows. `*` keeps all but a column of sparse rows."""
    if isinstance(pieces[0], pa.Table):
        table = pa.concat_tables(pieces)
    elif not (rows := [row for piece in pieces for row in piece]):
        return pa.table({name: pa.array([], pa.string()) for name in keep if name != "*"})
    elif isinstance(rows[0], Mapping) or len(rows[0]) != len(model.inputs):
        table = as_table(rows)
    else:
        table = from_columns([column.name for column in model.inputs], columns_of(rows, len(model.inputs)))
    names, every = Names(table.column_names), range(table.num_columns)
    places = (
        at for name in keep for at in (every if name == "*" else [names.require(name, "named in keep")])
    )
    return table.select([at for at in dict.fromkeys(places) if not is_sparse(table.field(at).type)])


def _reasons(model: Model, table: pa.Table, threads: int | None, control: Control) -> list[dict[str, float]]:
    reasons: list[dict[str, float]] = []
    step, options = EXPLAINED_AT_ONCE, ExplainOptions(influential_rows=0)
    output: Extra = "probabilities" if "probabilities" in model.outputs.extras else "scores"
    while len(reasons) < len(table):
        control.check()
        try:
            found = explain(model, table.slice(len(reasons), step), options, threads, output)
        except LimitError:
            if not (step := step // 2):
                raise
        else:
            reasons += [dict(islice(row.contributions.items(), MOST_REASONS)) for row in found.explanations]
    return reasons
