"""From a file's bytes to its table: unpack, tell the format, and hand over to that format's reader."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import chardet
import pyarrow as pa

from cellsvm.errors import DataError, LimitError
from cellsvm.table.delimited import read_delimited
from cellsvm.table.libsvm import looks_like_libsvm, read_libsvm
from cellsvm.table.metadata import reading_of, with_reading
from cellsvm.table.names import Names
from cellsvm.table.records import read_json
from cellsvm.table.spelling import shown
from cellsvm_schema.reading import Format, ReadOptions

# A reader takes UTF-8 with \n line ends, and returns a table that carries its Reading.
Reader = Callable[[bytes, ReadOptions, Sequence[str] | None], pa.Table]
READERS: dict[Format, Reader] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "json": read_json,
    "jsonl": read_json,
    "libsvm": read_libsvm,
}
_GZIP_MAGIC = b"\x1f\x8b"
_UNREAD_FORMATS = {
    "a zip archive or an Excel workbook": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "Parquet": re.compile(rb"PAR1\x15"),
    "Arrow": re.compile(rb"ARROW1\0|\xff\xff\xff\xff"),
    "a NumPy array": re.compile(rb"\x93NUMPY"),
    "compressed, but not once with gzip": re.compile(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"),
    "ARFF": re.compile(rb"(?:%[^\n]*+\n|\s)*+@relation\s", re.IGNORECASE),
}
# A comment or a code fence above the bracket is taken in, so that the message is about the JSON.
_JSON_START = re.compile(rb"""(?:(?://|#|```)[^\n]*+\n)*+\s*+(?:\{\s*+["'}]|\[\s*+[-\d"\[\]{])""")
# A few rows cannot tell these from cp1252, and a category must read the same in every file.
_LOOK_LIKE_CP1252 = ("cp1250", "cp1254", "cp1257", "cp1258")
_CHUNK_BYTES = 2**22
_NO_OPTIONS = ReadOptions()


def read_table(
    source: bytes | Path,
    options: ReadOptions = _NO_OPTIONS,
    *,
    max_bytes: int | None = None,
    expected: Sequence[str] | None = None,
) -> pa.Table:
    """Read a file. `max_bytes` bounds its unpacked size; `expected` are the inputs of its model."""
    content, is_gzip = _unpack(source, max_bytes)
    for description, start in _UNREAD_FORMATS.items():
        if start.match(content):
            raise DataError(f"The file is {description}, which is not read. Save it as CSV or JSON.")
    content, encoding = _as_utf8(content, options.encoding)
    if not content or content.isspace():
        raise DataError("The file is empty: it has no rows. Send a table in CSV or JSON.")
    guess: Format = (
        "json" if _JSON_START.match(content) else "libsvm" if looks_like_libsvm(content) else "csv"
    )
    table = READERS[options.format or guess](content, options, expected)
    names = Names(table.column_names)
    types = {
        names.names[names.require(name, "named in types")]: kind
        for name, kind in (options.types or {}).items()
    }
    found = {"compression": "gzip" if is_gzip else None, "encoding": encoding, "types": types}
    return with_reading(table, reading_of(table).model_copy(update=found))


def _unpack(source: bytes | Path, max_bytes: int | None) -> tuple[bytes, bool]:
    with source.open("rb") if isinstance(source, Path) else io.BufferedReader(io.BytesIO(source)) as file:
        is_gzip = file.peek(2).startswith(_GZIP_MAGIC)
        stream = gzip.GzipFile(fileobj=file) if is_gzip else file
        content = io.BytesIO()
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                content.write(chunk)
                if max_bytes is not None and content.tell() > max_bytes:
                    raise LimitError(
                        f"The file holds more than {max_bytes:,} bytes{' once unpacked' if is_gzip else ''}, "
                        "which is the limit. Send fewer rows, or raise the limit."
                    )
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"The gzip file is damaged or cut short ({error}). Compress it again.") from None
    return content.getvalue(), is_gzip


def _as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding is None:
        era = chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1)["encoding"]
        if encoding and (name := codecs.lookup(encoding).name) in _LOOK_LIKE_CP1252:
            _refuse_two_readings(content, name)
    if encoding is None:
        raise DataError("The file is not text. Send CSV or JSON, or set encoding if it is text after all.")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()  # makes every line end \n
        text = text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}").replace("\0", "")  # NULs are padding
        return text.encode(), encoding.lower()
    except UnicodeError as error:
        raise DataError(f"The file is not {encoding} text ({error}). Set encoding.") from None


def _refuse_two_readings(content: bytes, guess: str) -> None:
    for word in re.finditer(rb"[\x80-\xff][\w\x80-\xff]{0,20}", content):
        cell = content[max(word.start() - 8, 0) : word.end()].rpartition(b"\n")[2]
        guessed, western = (cell.decode(name, "replace") for name in (guess, "cp1252"))
        if guessed != western:
            raise DataError(
                f"The file does not state its encoding: it holds {shown(guessed)} in {guess}, or "
                f"{shown(western)} in cp1252. Set encoding to the right one, or save the file as UTF-8."
            )
