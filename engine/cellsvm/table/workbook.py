"""Excel's and LibreOffice's workbooks. A sheet is read as the CSV that it would be saved as."""

import json
import subprocess
import sys
import zipfile
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import pyarrow as pa

from cellsvm.errors import ChoiceError, DataError, LimitError
from cellsvm.table.content import Content, ReadRequest, chunks_of, on_disk, opened, size_of, spooled
from cellsvm.table.delimited import read_delimited
from cellsvm.table.metadata import reading_of, with_reading
from cellsvm.table.names import listed
from cellsvm.table.spelling import shown
from cellsvm.table.unpacking import within
from cellsvm_schema.reading import DecimalMark

_EXPORT = Path(__file__).with_name("sheet_export.py")
_LEAST_MEMORY = 2**29
_MEMORY_PER_BYTE = 10
_CSV = {"delimiter": ",", "format": "csv"}


def read_workbook(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    request.limits.check_whole(size := _unpacked_size(content), "A workbook")
    path = on_disk(content, request.scratch)
    memory, options = _LEAST_MEMORY + _MEMORY_PER_BYTE * size, request.options.model_copy(update=_CSV)
    sheet, text = _export(path, memory, options.decimal or ".", request)
    if options.decimal is None:
        (last,) = deque(read_delimited(text, replace(request, options=options)), 1)
        options = options.model_copy(update={"decimal": reading_of(last).decimal})
        if options.decimal == ",":  # numbers typed as text have commas, so the others must get them too
            sheet, text = _export(path, memory, ",", request)
    for table in read_delimited(text, replace(request, options=options)):
        found = {"format": "xlsx", "sheet": sheet, "delimiter": None, "decimal_is_known": False}
        yield with_reading(table, reading_of(table).model_copy(update=found))


def _unpacked_size(content: Content) -> int:
    with opened(content) as file:
        if file.read(2) != b"PK":
            return size_of(content)
        return sum(part.file_size for part in zipfile.ZipFile(file).infolist())


def _export(path: Path, memory: int, decimal: DecimalMark, request: ReadRequest) -> tuple[str, Content]:
    asked = request.options.sheet
    command = [sys.executable, "-P", "-X", "utf8", str(_EXPORT), str(memory), str(path), asked or "", decimal]
    with TemporaryFile() as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            assert process.stdout is not None
            listing = process.stdout.readline()
            text = spooled(within(request.limits, chunks_of(process.stdout)), request.scratch)
        errors.seek(0)
        complaint = errors.read().decode(errors="replace").strip()
    if process.returncode < 0 or "MemoryError" in complaint or "Cell limit" in complaint:
        raise LimitError(
            f"The workbook needs more than {memory:,} bytes of memory, since its cells lie far apart. "
            "Clear the cells outside the table, or save it as CSV."
        )
    if process.returncode:
        cause = complaint.rpartition("\n")[2]
        raise DataError(f"The workbook is damaged or has a password ({cause}). Save it again, or as CSV.")
    sheets = json.loads(listing)
    if len(found := sheets["candidates"]) > 1:
        raise ChoiceError(
            f"The workbook has tables on {listed(found)}. Set sheet to one of them.", sheet=found
        )
    if not found:
        what = f"no sheet {shown(asked)} with rows" if asked else "no rows"
        raise DataError(f"The workbook has {what}. Its sheets are {listed(sheets['all'])}.")
    return found[0], text
