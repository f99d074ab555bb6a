"""Which format a file is in, and that format's reader."""

import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.arff import read_arff
from cellsvm.table.columnar import read_arrow, read_parquet
from cellsvm.table.content import Content, ReadRequest, first_text, line_blocks, part_of
from cellsvm.table.delimited import read_delimited
from cellsvm.table.libsvm import JUDGED_BYTES, libsvm_batches, looks_like_libsvm
from cellsvm.table.npy import read_npy
from cellsvm.table.records import read_json
from cellsvm.table.workbook import read_workbook
from cellsvm_schema.reading import Format

# A reader yields one table or more, all with the same columns, each carrying the Reading so far.
Reader = Callable[[Content, ReadRequest], Iterator[pa.Table]]
READERS: dict[Format, Reader] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "json": read_json,
    "jsonl": read_json,
    "arff": read_arff,
    "libsvm": lambda content, request: libsvm_batches(line_blocks(content), request.options),
    "xlsx": read_workbook,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "npy": read_npy,
}
_BINARY_STARTS: dict[Format, re.Pattern[bytes]] = {
    "arrow": re.compile(rb"ARROW1\0|\xff\xff\xff\xff"),
    "parquet": re.compile(rb"PAR1\x15"),
    "xlsx": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "npy": re.compile(rb"\x93NUMPY"),
}
_NOT_TABLES = re.compile(
    rb"(?P<a_tar_archive>.{257}ustar)|(?P<a_PDF>%PDF-)|(?P<a_pickle>\x80[\x02-\x05])"
    rb"|(?P<HTML_or_XML>(?i:(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table)))"
    rb"|(?P<a_LIBSVM_model>svm_type \w+\s+kernel_type )",
    re.DOTALL,
)
# A comment or a code fence above the bracket is taken in, so that the message is about the JSON.
_JSON_START = re.compile(rb"""(?:(?://|#|```)[^\n]*+\n)*+\s*+(?:\{\s*+["'}]|\[\s*+[-\d"\[\]{])""")
_ARFF_START = re.compile(rb"(?:%[^\n]*+\n|\s)*+@(?:relation|attribute)\s", re.IGNORECASE)
_BINARY_BYTES = 512


def binary_format(content: Content, asked: Format | None) -> Format | None:
    """None for text. The first bytes outrank `asked`, which may be no more than a client's Content-Type."""
    start = part_of(content, 0, _BINARY_BYTES)
    for kind, pattern in _BINARY_STARTS.items():
        if pattern.match(start):
            return kind
    if match := _NOT_TABLES.match(start):
        what = str(match.lastgroup).replace("_", " ")
        raise DataError(f"The file is {what}, not a table. Send the table as CSV, xlsx or Parquet.")
    if asked in _BINARY_STARTS:
        raise DataError(
            f"The format is set to {asked}, but the file does not start as such files do. Unset it."
        )
    return None


def text_format(content: Content, request: ReadRequest) -> Format:
    if request.options.format:
        return request.options.format
    start = first_text(content, 2 * JUDGED_BYTES)
    if _JSON_START.match(start):
        return "json"
    if _ARFF_START.match(start):
        return "arff"
    was_libsvm = request.trained is not None and request.trained.format == "libsvm"
    return (
        "libsvm" if looks_like_libsvm(start, was_libsvm or request.options.zero_based is not None) else "csv"
    )
