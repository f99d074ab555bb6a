r"""Bytes to UTF-8 with \n line ends, which is what the readers of text formats take."""

import codecs
import io
import re
from collections.abc import Iterator

import chardet

from cellsvm.errors import DataError
from cellsvm.table.content import Content, line_blocks, opened, spooled
from cellsvm.table.request import ReadRequest

_BLOCK_CHARACTERS = 2**19
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A few Western accents can pass for any code page, so the others count only beside letters of their own.
_USUAL = (*_UNICODE, "cp1252", "cp1254")
_NOT_WESTERN = re.compile(
    rb"[\x81\x8a\x8d-\x90\x9a\x9d-\x9f]|[a-z][\xb3\xb9\xbf][a-z]|\xa3[a-z\xf3]|[\x81-\x8f\xa1-\xff]{3}"
)


def as_utf8(content: Content, request: ReadRequest) -> tuple[Content, str]:
    """The text, and the encoding that it had."""
    encoding, sample, has_returns = request.options.encoding, b"", False
    for block in line_blocks(content):
        has_returns = has_returns or b"\r" in block
        if not block.isascii() or b"\0" in block:
            sample = block
            break
    if sample and encoding is None:
        candidates = None if _NOT_WESTERN.search(sample) else _USUAL
        if request.trained and (trained := request.trained.encoding) and _is_code_page(trained):
            candidates = (*_UNICODE, trained)  # so a category reads the same as in training
        encoding = chardet.detect(
            sample,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            include_encodings=candidates,
            max_bytes=len(sample) + 1,
            prefer_superset=True,
        )["encoding"]
        if encoding is None:
            raise DataError(
                "The file is not text, nor in a format that is read. If it is text, set encoding."
            )
    encoding = (encoding or "utf-8").lower()
    if sample or has_returns or encoding != "utf-8":
        content = spooled(_decoded(content, encoding), request.scratch)
    return content, encoding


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
