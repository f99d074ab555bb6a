"""Predictions as JSON, CSV, Arrow or Parquet, whole or batch by batch."""

import io
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from cellsvm.core.arrays import Ints
from cellsvm.features.row_warnings import joined_warnings
from cellsvm.outputs.prediction import MOST_REASONS, Prediction, distinct_sets
from cellsvm_schema.serving import HEADINGS, AnswerFormat, WarningKind

MOST_IN_A_CELL = 5  # warnings
_SPOOLED_BYTES = 2**23
_JSON_ROWS, _TABLE_ROWS = 2**12, 2**14
_WARNING_TEXTS: dict[WarningKind, str] = {
    "unseen_category": "unseen category",
    "far_from_training_data": "far from the training data",
    "later_than_training": "later than validation reached",
    "empty_row": "empty row",
}
_TABLE_WRITERS = {
    "csv": pyarrow.csv.CSVWriter,
    "arrow": pa.ipc.new_file,
    "arrow_stream": pa.ipc.new_stream,
    "parquet": pyarrow.parquet.ParquetWriter,
}
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")  # the full-width signs too
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def prediction_bytes(
    pieces: Iterable[Prediction], format: AnswerFormat, model_id: str | None = None
) -> bytes:
    """Each piece is written before the next is asked for. A long one goes in parts: writers hold the GIL."""
    step = _JSON_ROWS if format == "json" else _TABLE_ROWS
    if format == "json" and type(pieces) is list and len(pieces) == 1 and len(pieces[0].predictions) <= step:
        return _json({"model": model_id, **pieces[0].as_json()} if model_id else pieces[0].as_json())
    parts = (part for piece in pieces for part in piece.parts(step))
    write_predictions(parts, format, file := io.BytesIO(), model_id)
    return file.getvalue()


def write_predictions(
    batches: Iterable[Prediction], format: AnswerFormat, file: IO[bytes], model_id: str | None = None
) -> None:
    """One file from one model's answers to consecutive batches of rows. There must be at least one."""
    if format == "json":
        _write_json(batches, file, model_id)
        return
    tables = (prediction_table(batch, for_spreadsheets=format == "csv") for batch in batches)
    first = next(tables)
    schema = first.schema.with_metadata({"model": model_id} if model_id else {})
    with _TABLE_WRITERS[format](file, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def prediction_table(prediction: Prediction, *, for_spreadsheets: bool = False) -> pa.Table:
    """A column for each class or level of each output. For spreadsheets, no cell is a list or a formula."""
    own = dict(_columns(prediction, for_spreadsheets))
    return pa.table(own if prediction.kept is None else _kept(prediction.kept, own, for_spreadsheets) | own)


def as_plain_text(value: Any) -> Any:
    """What a spreadsheet would run as a formula gets an apostrophe. A number such as -1 stays as it is."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def warning_texts(prediction: Prediction) -> tuple[Ints, list[str]]:
    """Each row's warnings in words, as a position among texts. The first text is empty."""
    positions, phrases = np.zeros(len(prediction.predictions), np.int64), [tuple[str, ...]()]
    for kind, column, rows in prediction.warnings:
        phrase = _WARNING_TEXTS[kind] + (f" in {column}" if column else "")
        before, which = np.unique(positions[rows], return_inverse=True)
        for at, earlier in enumerate(before.tolist()):
            if (count := len(phrases[earlier])) <= MOST_IN_A_CELL:
                before[at] = len(phrases)
                phrases.append((*phrases[earlier], phrase if count < MOST_IN_A_CELL else "and more"))
        positions[rows] = before[which]
    return positions, list(map("; ".join, phrases))


def _kept(kept: pa.Table, own: Collection[str], for_spreadsheets: bool) -> dict[str, Any]:
    """One that is named like a column of the answer gets a prefix."""
    columns: dict[str, Any] = {}
    for name, column in zip(kept.column_names, kept.columns, strict=True):
        if pa.types.is_dictionary(column.type):  # an Arrow file cannot change it between batches
            column = column.cast(pa.string())
        if for_spreadsheets:
            name = as_plain_text(name)
            column = _plain_texts(column.to_pylist()) if column.type == pa.string() else column
        while name in own or name in columns:
            name = f"input_{name}"
        columns[name] = column
    return columns


def _plain_texts(texts: list[str | None]) -> pa.Array:
    return pa.array(list(map(as_plain_text, texts)), pa.string())


def _columns(prediction: Prediction, for_spreadsheets: bool) -> Iterator[tuple[str, Any]]:
    classes = prediction.classes
    for name, heading in HEADINGS.items():
        if (values := getattr(prediction, name)) is None:
            continue
        if values.ndim == 2:
            parts = ("lower", "upper") if name == "intervals" else classes or prediction.levels
            for part, column in zip(parts or range(values.shape[1]), values.T, strict=True):
                yield f"{heading}_{part}", column
        elif classes and name == "predictions":
            labels = list(map(as_plain_text, classes)) if for_spreadsheets else classes
            yield heading, pa.array(labels).take(values)
        else:
            yield heading, values
    if prediction.sets is not None and classes:
        members, sets = distinct_sets(prediction.sets, classes)
        kind = pa.string() if for_spreadsheets else pa.list_(pa.array(classes).type)
        cells = pa.array([_json(labels) for labels in sets] if for_spreadsheets else sets, kind)
        yield "set", cells.take(pa.array(members, pa.int64()))
    if prediction.reasons is not None:
        ranked = [[*row.items(), *[(None, None)] * MOST_REASONS] for row in prediction.reasons]
        for rank in range(MOST_REASONS):
            names = [row[rank][0] for row in ranked]
            cells = _plain_texts(names) if for_spreadsheets else pa.array(names, pa.string())
            yield f"reason_{rank + 1}", cells
            yield f"contribution_{rank + 1}", pa.array([row[rank][1] for row in ranked], pa.float64())
    if prediction.warnings:
        positions, texts = warning_texts(prediction)
        yield "warnings", pa.array([None, *texts[1:]], pa.string()).take(positions)
    else:
        yield "warnings", pa.nulls(len(prediction.predictions), pa.string())


def _json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _write_json(batches: Iterable[Prediction], file: IO[bytes], model_id: str | None) -> None:
    """Each key's list runs through all the batches, so it waits in a file of its own."""
    warned = []
    with ExitStack() as stack:
        lists: dict[str, IO[bytes]] = defaultdict(
            lambda: stack.enter_context(SpooledTemporaryFile(_SPOOLED_BYTES))
        )
        done = 0
        for batch in batches:
            for name, entries in batch.by_row().items():
                lists[name].write(b"," * bool(done and len(entries)) + _json(entries)[1:-1])
            warned.append((done, batch.warnings))
            done += len(batch.predictions)
        warnings = joined_warnings(warned)
        head = ({"model": model_id} if model_id else {}) | replace(batch, warnings=warnings).legend()
        file.write(_json(head)[:-1])
        for position, (name, spooled) in enumerate(lists.items()):
            file.write(b"," * bool(head or position) + _json(name) + b":[")
            spooled.seek(0)
            shutil.copyfileobj(spooled, file)
            file.write(b"]")
        file.write(b"}")
