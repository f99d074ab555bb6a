"""From a file's bytes to what the readers take: out of any compression or zip archive, and text as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

import chardet

from cellsvm.errors import ChoiceError, DataError
from cellsvm.table.content import Content, ReadRequest, chunks_of, line_blocks, opened, part_of, spooled
from cellsvm.table.limits import ReadLimits
from cellsvm.table.names import Names, listed
from cellsvm_schema.reading import Reading

_PACKED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY)|(?P<xz>\xfd7zXZ)|(?P<zip>PK\x03\x04|PK\x05\x06)"
)
_OPENERS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
# zipfile raises RuntimeError for a password, and for a method that it lacks.
_DAMAGE = (OSError, EOFError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_MOST_LAYERS = 2
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NO_TABLE = re.compile(
    r"__MACOSX/.*|(.*/)?(\..*|(readme|licen[cs]e|index)(\..*)?|.*\.(names|md|pdf|docx?))", re.I
)
_BLOCK_CHARACTERS = 2**19
_START_BYTES = 2**16
_LONE_RETURN = re.compile(rb"\r[^\n]")
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A few Western accents can pass for any code page, so the others count only beside letters of their own.
_USUAL = (*_UNICODE, "cp1252", "cp1254")
_NOT_WESTERN = re.compile(
    rb"[\x81\x8a\x8d-\x90\x9a\x9d-\x9f]|[a-z][\xb3\xb9\xbf][a-z]|\xa3[a-z\xf3]|[\x81-\x8f\xa1-\xff]{3}"
)


def unpacked(
    content: Content, request: ReadRequest, layers: int = _MOST_LAYERS
) -> tuple[Content, dict[str, str]]:
    """What the file holds, and what to record about that. A workbook stays a zip archive."""
    match = _PACKED.match(part_of(content, 0, 8))
    if match is None:
        return content, {}
    kind = str(match.lastgroup)
    with opened(content) as file:
        try:
            if kind == "zip":
                inner, found = _from_zip(content, file, request)
            else:
                chunks = within(request.limits, chunks_of(_OPENERS[kind](file)))
                inner, found = spooled(chunks, request.scratch), {"compression": kind}
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # the disk's fault, not the file's
                raise
            raise DataError(
                f"The {kind} file is damaged, cut short or locked ({error}). Pack it again."
            ) from None
    if not found:
        return inner, found
    if layers == 0:
        raise DataError(f"The file is packed more than {_MOST_LAYERS} times over. Unpack it first.")
    innermost, inner_found = unpacked(inner, request, layers - 1)
    return innermost, inner_found | found


def within(limits: ReadLimits, chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        limits.check_bytes(size)
        yield chunk


def _from_zip(content: Content, file: IO[bytes], request: ReadRequest) -> tuple[Content, dict[str, str]]:
    archive = zipfile.ZipFile(file)
    if any(info.header_offset < 0 for info in archive.infolist()):  # zipfile would try to seek there
        raise zipfile.BadZipFile("a member starts before the file does")
    if _WORKBOOK_PARTS.intersection(archive.namelist()):
        return content, {}
    member = _member(
        [info.filename for info in archive.infolist() if not info.is_dir()], request.options.member
    )
    request.limits.check_bytes(archive.getinfo(member).file_size)  # zipfile reads no further than that
    return spooled(chunks_of(archive.open(member)), request.scratch), {"compression": "zip", "member": member}


def _member(names: list[str], asked: str | None) -> str:
    if asked is not None:
        for spelt in (names, [PurePosixPath(name).name for name in names]):
            if len(set(spelt)) == len(spelt) and (at := Names(spelt).find(asked)) is not None:
                return names[at]
        raise DataError(f"The zip file has no {asked!r}. Set member to one of {listed(names)}.")
    tables = [name for name in names if not _NO_TABLE.fullmatch(name)] or names
    if len(tables) > 1:
        raise ChoiceError(
            f"The zip file holds {listed(tables)}. Set member to the one to read.", member=tables
        )
    if not tables:
        raise DataError("The zip file is empty. Put a table in it.")
    return tables[0]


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
