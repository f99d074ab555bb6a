"""Bytes to UTF-8, which is what the readers of text formats take."""

import codecs
import io
import re
from collections.abc import Iterator

import chardet

from cellsvm.errors import DataError
from cellsvm.table.content import Content, ReadRequest, line_blocks, opened, part_of, spooled
from cellsvm_schema.reading import Reading

_BLOCK_CHARACTERS = 2**19
_START_BYTES = 2**16
_LONE_RETURN = re.compile(rb"\r[^\n]")
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A few Western accents can pass for any code page, so the others count only beside letters of their own.
_USUAL = (*_UNICODE, "cp1252", "cp1254")
_NOT_WESTERN = re.compile(
    rb"[\x81\x8a\x8d-\x90\x9a\x9d-\x9f]|[a-z][\xb3\xb9\xbf][a-z]|\xa3[a-z\xf3]|[\x81-\x8f\xa1-\xff]{3}"
)


def as_utf8(content: Content, request: ReadRequest, is_delimited: bool) -> tuple[Content, str]:
    """The text, and the encoding that it had. Delimited text may keep Excel's CRLF and byte-order mark."""
    encoding, start = request.options.encoding, part_of(content, 0, _START_BYTES)
    marks = (b"\0",) if is_delimited and not _LONE_RETURN.search(start) else (b"\0", b"\r", codecs.BOM_UTF8)
    if encoding in (None, "utf-8") and all(_is_ready(block, marks) for block in line_blocks(content)):
        return content, "utf-8"
    encoding = (encoding or _detected(content, request.trained)).lower()
    return spooled(_decoded(content, encoding), request.scratch), encoding


def _is_ready(block: bytes, marks: tuple[bytes, ...]) -> bool:
    """Whether it is UTF-8 without these marks, so that a large file need not be copied."""
    if any(mark in block for mark in marks):
        return False
    return block.isascii() or "\N{REPLACEMENT CHARACTER}" not in block.decode(errors="replace")


def _detected(content: Content, trained: Reading | None) -> str:
    sample = next((block for block in line_blocks(content) if not block.isascii() or b"\0" in block), None)
    if sample is None:
        return "utf-8"
    candidates: tuple[str, ...] | None = None if _NOT_WESTERN.search(sample) else _USUAL
    if trained and trained.encoding and _is_code_page(trained.encoding):
        candidates = (*_UNICODE, trained.encoding)  # so that a category reads the same as in training
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(
        sample,
        encoding_era=era,
        include_encodings=candidates,
        max_bytes=len(sample) + 1,
        prefer_superset=True,
    )
    if found["encoding"] is None:
        raise DataError("The file is not text, nor in a format that is read. If it is text, set encoding.")
    return found["encoding"]


def _is_code_page(encoding: str) -> bool:
    """One that chardet knows."""
    return codecs.lookup(encoding).name.startswith(("cp125", "cp932", "cp949", "cp874", "gb18030", "big5"))


def _decoded(content: Content, encoding: str) -> Iterator[bytes]:
    with io.TextIOWrapper(opened(content), encoding) as file:
        try:
            text = file.read(_BLOCK_CHARACTERS).removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
            while text:
                yield (text.replace("\0", "") if "\0" in text else text).encode()  # NULs are padding
                text = file.read(_BLOCK_CHARACTERS)
        except UnicodeError as error:
            raise DataError(f"The file is not {encoding} text ({error}). Set encoding.") from None
