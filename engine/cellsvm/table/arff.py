"""Weka's ARFF, dense or sparse. A nominal attribute is a category, whatever its values look like."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.columnar import rows_at_once
from cellsvm.table.content import Content, ReadRequest, line_blocks
from cellsvm.table.metadata import with_reading
from cellsvm.table.names import tidy_names
from cellsvm.table.spelling import shown
from cellsvm_schema.reading import ColumnType, Reading

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|%.*|[{}]|[^\s,{}]++""")
_ESCAPE = re.compile(r"\\(.)")
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}
_TYPE_OF_FIRST_FIELD: dict[str, ColumnType] = {"d": "date_dmy", "M": "date_mdy"}

Lines = Iterator[tuple[int, list[str]]]


class _Attribute(NamedTuple):
    name: str
    kind: ColumnType | None
    zero: str  # what a sparse row means by leaving it out


def read_arff(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    lines = _lines(content)
    attributes = _attributes(lines, request)
    names = tidy_names([attribute.name for attribute in attributes])
    types = {name: each.kind for name, each in zip(names, attributes, strict=True) if each.kind}
    reading, zeros = Reading(format="arff", types=types), [attribute.zero for attribute in attributes]
    size, step = 0, rows_at_once(4 * len(names))
    while True:
        rows = [_row(number, tokens, zeros) for number, tokens in islice(lines, step)]
        columns = [pa.array([row[at] for row in rows], pa.string()) for at in range(len(names))]
        size += sum(column.nbytes - 3 * len(column) for column in columns)  # as text with commas
        request.limits.check_bytes(size)  # sparse rows grow
        yield with_reading(pa.Table.from_arrays(columns, names), reading)
        if len(rows) < step:
            return


def _lines(content: Content) -> Lines:
    texts = (line for block in line_blocks(content) for line in block.splitlines())
    for number, line in enumerate(texts, 1):
        if tokens := [token for token in _TOKEN.findall(line.decode(errors="replace")) if token[0] != "%"]:
            yield number, tokens


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return _ESCAPE.sub(lambda match: _CONTROLS.get(match[1], match[1]), token[1:-1])


def _attributes(lines: Lines, request: ReadRequest) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, (keyword, *tokens) in lines:
        match keyword.lower(), [_unquoted(token) for token in tokens]:
            case "@data", _ if attributes:
                return attributes
            case "@attribute", [name, "{", *values]:
                attributes.append(_Attribute(name, "category", values[0] if values else "?"))
            case "@attribute", [name, kind, *pattern] if kind.lower() != "relational":
                attributes.append(
                    _Attribute(name, _date_type(pattern) if kind.lower() == "date" else None, "0")
                )
            case word, _ if word.startswith("@") and word != "@relation":
                raise DataError(
                    f"Line {number}, {shown(' '.join([keyword, *tokens]))}, is not read. "
                    "Write @attribute, a name, and then numeric, string, date or {values}."
                )
        request.limits.check_shape(0, len(attributes))
    raise DataError("The ARFF file has no line @data below its attributes. Add it above the rows.")


def _date_type(pattern: list[str]) -> ColumnType:
    """From Java's date pattern."""
    return _TYPE_OF_FIRST_FIELD.get("".join(pattern)[:1], "date")


def _row(number: int, tokens: list[str], zeros: list[str]) -> list[str]:
    if tokens[0] != "{":
        if len(tokens) != len(zeros):
            raise DataError(
                f"Line {number} has {len(tokens)} values, but there are {len(zeros)} attributes. "
                "Write ? for a gap, and quote values that hold blanks or commas."
            )
        return list(map(_unquoted, tokens))
    row, pairs = zeros.copy(), tokens[1:-1]
    indices = [int(index) if index.isdecimal() and len(index) < 10 else len(row) for index in pairs[::2]]
    if tokens[-1] != "}" or len(pairs) % 2 or max(indices, default=0) >= len(row):
        raise DataError(
            f"Line {number} is not a sparse row such as {{0 1.5, 2 red}}, with indices below "
            f"{len(row)}. Correct it."
        )
    for index, value in zip(indices, pairs[1::2], strict=True):
        row[index] = _unquoted(value)
    return row
