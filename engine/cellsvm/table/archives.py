"""Compressed files and zip archives."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from cellsvm.errors import ChoiceError, DataError
from cellsvm.table.content import Content, ReadRequest, chunks_of, opened, part_of, spooled
from cellsvm.table.limits import ReadLimits
from cellsvm.table.names import Names, listed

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
