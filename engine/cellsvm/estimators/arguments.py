"""The arguments of `fit` as the one table, with roles, that the engine trains on."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.exceptions import DataConversionWarning

from cellsvm.errors import DataError
from cellsvm.estimators.options import checked
from cellsvm.features.outcomes import Labels
from cellsvm.model import GivenLabel, Model
from cellsvm.table import as_table, reading_of, with_reading
from cellsvm.table.files import types_asked
from cellsvm.table.frames import from_columns
from cellsvm.table.names import listed, positional_names
from cellsvm.table.sparse import sparse_position
from cellsvm.table.spelling import fold, shown, text_of
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.roles import Roles

ROLE_OF = {"y": "target", "sample_weight": "weight", "groups": "group", "time": "time"}
FEW_LABELS = 12  # fractional numbers are labels only if they are this few, and repeat


@dataclass(frozen=True)
class Arguments:
    table: pa.Table
    roles: Roles
    labels: list[GivenLabel]  # the distinct values of y, if they are classes

    def labels_of(self, classes: Labels) -> list[GivenLabel]:
        """For each of the engine's classes, which it knows by their spelling, the value that y had."""
        by_spelling = {text_of(label).strip(): label for label in self.labels}
        return [by_spelling[str(name)] for name in classes.classes]


def gather(X: Any, given: Mapping[str, Any], has_classes: bool) -> Arguments:
    """`given` holds the arguments named in ROLE_OF."""
    table, roles, ignore = feature_table(X), {}, []
    labels: list[GivenLabel] = []
    for argument, values in given.items():
        if values is None:
            continue
        if isinstance(values, str) and argument in ("groups", "time"):
            roles[ROLE_OF[argument]] = values
            continue
        column = column_of(values, argument, len(table))
        name = getattr(values, "name", None)
        name = name.strip() if isinstance(name, str) and name.strip() else argument
        is_in_table = name in table.column_names and table[name].equals(pa.chunked_array([column]))
        if argument == "y" and is_in_table:
            raise DataError(f"X holds the target {shown(name)} itself. Drop that column from X.")
        if argument == "time" and is_in_table:
            roles["time"] = name
            continue
        if argument == "y" and has_classes:
            column, labels = spelt_out(column)
        taken = set(map(fold, table.column_names))
        while fold(name) in taken:
            name += "_"
        table, roles[ROLE_OF[argument]] = table.append_column(name, column), name
        ignore += [name] * (argument in ("groups", "time") and given.get("time") is not None)  # as X lacks it
    return Arguments(table, Roles.model_validate({**roles, "ignore": ignore}), labels)


def typed(X: Any, types: Any) -> Any:
    if types is None:
        return X
    table = feature_table(X)
    reading, asked = reading_of(table), types_asked(table, checked(ReadOptions, {"types": types}))
    return with_reading(table, reading.model_copy(update={"types": reading.types | asked}))


def with_target(X: Any, y: Any, model: Model) -> pa.Table:
    """X with y as the model's target column."""
    vocabulary, names = model.encoder.vocabulary, [column.name for column in model.inputs]
    table = vocabulary.table(X) if vocabulary else feature_table(X)
    column = column_of(y, "y", len(table))
    if sparse_position(table) is None and not (reading_of(table).header and has_names(model)):
        if table.num_columns != len(names):
            raise DataError(
                f"X has {table.num_columns} columns, but the model takes {len(names)}: {listed(names)}."
            )
        table = pa.Table.from_arrays(table.columns, names)
    table = table.select([name for name in table.column_names if name != model.target])
    return table.append_column(model.target, spelt_out(column)[0] if model.classes else column)


def has_names(model: Model) -> bool:
    names = [column.name for column in model.inputs]
    return not model.encoder.vocabulary and names != positional_names(len(names))


def feature_table(X: Any) -> pa.Table:
    table = as_table(X)
    if not table.num_columns:
        raise DataError(
            f"X has 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required. Give it columns."
        )
    return table


def column_of(values: Any, argument: str, rows: int) -> pa.Array:
    if hasattr(values, "tocsr"):
        raise DataError(f"{argument} is sparse, which is not supported. Give one value for each row.")
    if isinstance(values, str):
        raise DataError(f"{argument} takes values, not a column's name. Give X.pop({shown(values)}).")
    if hasattr(values, "to_arrow") and not hasattr(values, "columns"):
        values = values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        # NumPy would turn a gap among strings into a string, and integers with a gap into floats.
        is_boxed = isinstance(values, list | tuple) or hasattr(getattr(values, "dtype", None), "na_value")
        values = np.asarray(values, object if is_boxed else None)
        if argument == "sample_weight" and values.ndim == 0:
            values = np.full(rows, values)
        if argument == "y" and values.ndim == 2 and values.shape[1] == 1:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
            values = values.ravel()
        if values.dtype.kind == "c":
            raise DataError(f"Complex data not supported, but {argument} is complex. Give real numbers.")
    if (shape := values.shape if isinstance(values, np.ndarray) else (len(values),)) != (rows,):
        raise DataError(
            f"{argument} has shape {shape}, but X has {rows:,} rows. {argument} should be a 1d array with "
            "one value for each row."
        )
    return from_columns([argument], [values]).column(0).combine_chunks()


def spelt_out(column: pa.Array) -> tuple[pa.Array, list[GivenLabel]]:
    """The labels as the text that the engine knows classes by, and their distinct values."""
    coded = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    coded = coded.dictionary_encode()
    labels = coded.dictionary.to_pylist()
    is_fractional = any(isinstance(label, float) and not label.is_integer() for label in labels)
    if is_fractional and (len(labels) > min(FEW_LABELS, len(column) / 2) or not np.isfinite(labels).all()):
        raise DataError(
            f"Unknown label type: continuous. y holds {len(labels):,} numbers such as {labels[0]!r}, "
            "but a classifier needs classes. Use Regressor, or give the labels as strings."
        )
    texts: dict[str, GivenLabel] = {}
    for label in labels:
        if (twin := texts.setdefault(text_of(label).strip(), label)) is not label:
            raise DataError(
                f"The labels {shown(twin)} and {shown(label)} differ only in padding. Merge or rename them."
            )
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(list(texts), pa.string())), labels
