"""LIBSVM and SVMlight text:  [label] [qid:query] index:value ... [# comment]

Indices stay as written. Whether they count from 0 or 1 is the model's business, because a few rows
cannot tell.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.metadata import with_reading
from cellsvm.table.sparse import FEATURES, LABEL, QUERY, column_of
from cellsvm_schema.reading import Reading, ReadOptions

JUDGED_BYTES = 2**16
_LINE = re.compile(
    rb"[ \t]*+(?:[^\s:#;]++(?![:;])[ \t]*+)?+(?:qid:[^\s:#]++[ \t]*+)?+"
    rb"(\d++:[-+]?+[\d.]++(?:[eE][-+]?+\d++)?+(?![^\s#])[ \t]*+)*+(?:#.*+)?+\r?"
)
AT_MOST_A_NUMBER = re.compile(
    rb"\s*+(?:[-+]?+[\d.]++(?:[eE][-+]?+\d++)?+)?+\s*+(?:qid:[^\s#]++\s*+)?+(?:#.*+)?+"
)


def looks_like_libsvm(content: bytes, is_expected: bool = False) -> bool:
    """Whether the first line with a pair, and every line above it, is of this format.

    Where it `is_expected`, so is a lone pair, and so are labels with no features.
    """
    lines = content[:JUDGED_BYTES].split(b"\n")
    if len(content) > JUDGED_BYTES:
        lines[-1] = lines[-1].rpartition(b" ")[0]
    for line in lines:
        if not (match := _LINE.fullmatch(line)):
            return False
        if match[1] and is_expected:
            return True
        if match[1]:
            # A table may begin with a time of day, or with one name over a column of them.
            return line.partition(b"#")[0].count(b":") > 1 or bool(re.match(rb"\s*[^\s:,]+\s+\d", line))
    return is_expected and all(map(AT_MOST_A_NUMBER.fullmatch, lines))


def libsvm_batches(chunks: Iterable[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    """Tables with one schema, from UTF-8 text that may be cut anywhere. The first row settles `qid`."""
    from cellsvm.table.libsvm_lines import parse_lines  # other formats need no numba

    reading = Reading(format="libsvm", zero_based=options.zero_based)
    names: list[str] = []
    for first_line, text in _whole_lines(chunks):
        heads, queries, entries = parse_lines(text, first_line)
        if len(heads):
            names = names or [LABEL, *[QUERY] * bool(queries[0].as_py()), FEATURES]
            columns = {LABEL: heads, QUERY: queries, FEATURES: column_of(entries)}
            yield with_reading(pa.table({name: columns[name] for name in names}), reading)
    if not names:
        raise DataError("The file has no rows, only comments. Add lines such as 1 3:0.5 7:2.")


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    line = 1
    waiting: list[bytes] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            text, waiting = b"".join([*waiting, memoryview(chunk)[:end]]), []
            yield line, text
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        waiting.append(chunk[end:])
    yield line, b"".join([*waiting, b"\n"])
