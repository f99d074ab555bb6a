"""Checksums of records and tables, so that no parser is given bytes other than those that were written."""

import zlib
from collections.abc import Iterator, Sequence

from cellsvm.core.lazy_records import DAMAGED, Bytes, ByteSource, Span

BLOCK_BYTES, BLOCKS_AT_ONCE = 2**16, 2**7
SUM_BYTES = 4


def sealed(record: bytes) -> bytes:
    """A JSON object with one more field, its first: the checksum of all the text after it."""
    return _seal(record[1:]) + record[1:]


def is_sealed(record: bytes) -> bool:
    return record.startswith(_seal(record[len(_seal(b"")) :]))


def block_sums(source: ByteSource) -> Iterator[bytes]:
    for start in range(0, source.size, step := BLOCKS_AT_ONCE * BLOCK_BYTES):
        yield _sums(source.read([(start, min(start + step, source.size))])[0])


def verified(source: ByteSource, sums: bytes) -> ByteSource:
    """Each read fetches whole blocks, and compares them with their `block_sums`."""
    if len(sums) != SUM_BYTES * _blocks(source.size):
        raise source.error(DAMAGED)

    def read_one(start: int, stop: int) -> Bytes:
        first, last = start // BLOCK_BYTES, _blocks(stop)
        (blocks,) = source.read([(offset := first * BLOCK_BYTES, min(last * BLOCK_BYTES, source.size))])
        if _sums(blocks) != sums[SUM_BYTES * first : SUM_BYTES * last]:
            raise source.error(DAMAGED)
        return memoryview(blocks)[start - offset : stop - offset]

    def read(spans: Sequence[Span]) -> list[Bytes]:
        return [read_one(*span) for span in spans]

    return ByteSource(source.size, read, source.error)


def _seal(rest: bytes) -> bytes:
    return b'{"checksum":"%08x",' % zlib.crc32(rest)


def _blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES)


def _sums(content: Bytes) -> bytes:
    view = memoryview(content)
    blocks = (view[start : start + BLOCK_BYTES] for start in range(0, len(view), BLOCK_BYTES))
    return b"".join(zlib.crc32(block).to_bytes(SUM_BYTES) for block in blocks)
