"""Answers for a scored file: led by the caller's own columns, and with each row's reasons."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from cellsvm.analysis.explanation import explain
from cellsvm.core.control import Control
from cellsvm.errors import LimitError
from cellsvm.model import Model
from cellsvm.outputs.prediction import MOST_REASONS, Extra, Prediction
from cellsvm.table.names import Names, name_key
from cellsvm.table.records import table_of_pieces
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


def kept_columns(model: Model, pieces: Iterable[Any], keep: Sequence[str]) -> pa.Table:
    """From consecutive tables, or consecutive lists of rows. `*` keeps all but a column of sparse rows."""
    keys = set(map(name_key, keep))
    is_kept = cache(lambda name: "*" in keep or name_key(name) in keys)
    inputs = [column.name for column in model.inputs]

    def narrowed(row: Any) -> Any:
        row = (
            dict(zip(inputs, row, strict=True)) if isinstance(row, list) and len(row) == len(inputs) else row
        )
        return {name: row[name] for name in filter(is_kept, row)} if isinstance(row, dict) else row

    first = next(rest := iter(pieces))
    pieces = chain([first], rest)
    if isinstance(first, pa.Table):
        table = pa.concat_tables(piece.select(list(filter(is_kept, piece.column_names))) for piece in pieces)
    elif not first:
        return pa.table({name: pa.array([], pa.string()) for name in keep if name != "*"})
    else:
        table = table_of_pieces(list(map(narrowed, piece)) for piece in pieces)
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
