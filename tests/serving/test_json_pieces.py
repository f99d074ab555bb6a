"""Parsing in pieces, against parsing whole."""

import json
import random

import pytest
from fastapi import HTTPException
from pydantic import ValidationError
from pydantic_core import from_json

from cellsvm.errors import DataError
from cellsvm.table import frames, long_json, read_table
from cellsvm.table.limits import NO_LIMITS
from cellsvm_schema.reading import ReadOptions
from cellsvm_service.reading import request_rows
from cellsvm_service.reading.request_rows import RequestRows
from cellsvm_service.tensors import decoding
from cellsvm_service.tensors.decoding import read_request

CELLS = [
    1,
    -2.5e-7,
    None,
    float("nan"),
    True,
    "a],[b",
    '"},{',
    "\\",
    "]}",
    [1, [2], 3],
    {"data": [1]},
    2**60 + 1,
]


@pytest.fixture
def piece_bytes(monkeypatch):
    def use(size):
        for module in (long_json, request_rows):
            monkeypatch.setattr(module, "PIECE_BYTES", size)

    return use


def damaged(chance, document):
    text = json.dumps(document, indent=chance.choice([None, 1])).encode()
    at = chance.randrange(len(text))
    change = chance.choice([b",", b"]", b"[", b'"', b"}", b"", b'], "x": ['])
    return text if chance.random() < 0.5 else text[:at] + change + text[at + chance.randrange(2) :]


def outcome(work, body):
    try:
        return json.dumps(work(body))
    except (HTTPException, ValidationError, DataError):
        return "refused"  # of several mistakes, each way may meet another first


def test_rows_and_errors_are_those_of_the_whole(piece_bytes):
    def in_pieces(body):
        with RequestRows(body, ReadOptions(), NO_LIMITS).in_pieces_for(None) as found:
            return found.count, [row for piece in found.pieces() for row in piece]

    chance = random.Random(0)
    for _ in range(3000):
        rows = [chance.choices(CELLS, k=2) for _ in range(chance.randrange(9))]
        body = damaged(
            chance, {"rows": chance.choice([rows, [dict(zip("ab", r, strict=True)) for r in rows]])}
        )
        if request_rows._ROWS_OBJECT.match(body):
            piece_bytes(10**6)
            whole = outcome(in_pieces, body)
            piece_bytes(20)
            assert outcome(in_pieces, body) == whole, body


def test_a_repeated_request_is_validated_once_and_keeps_its_own_data():
    def read(data, **rest):
        tensor = {"name": "x", "shape": [2], "datatype": "FP64", "data": data}
        asked, [found] = read_request(json.dumps({"inputs": [tensor], **rest}).encode(), {}, NO_LIMITS)
        return asked, list(found.pieces(5))

    (first, values), (second, others) = read([1, 2]), read([3, 4])
    assert first is second and (values, others) == ([[1, 2]], [[3, 4]])
    assert read([1, 2], parameters={"coverage": 0.5})[0].parameters.coverage == 0.5
    assert [read([1, 2], id=name)[0].id for name in "ab"] == ["a", "b"]


def test_tensors_and_errors_are_those_of_the_whole(piece_bytes, monkeypatch):
    def read(body):
        asked, tensors = read_request(body, {}, NO_LIMITS)
        return asked.id, [(each.name, each.shape, list(each.pieces(5))) for each in tensors]

    def tensor():
        rows = [chance.choices(CELLS[: chance.choice([4] * 30 + [99])], k=2) for _ in range(6)]
        data = chance.choice([rows, [cell for row in rows for cell in row]])
        entries = [("name", "x"), ("shape", [6, 2]), ("datatype", "INT64"), ("data", data)]
        return dict(chance.sample(entries, 4))

    monkeypatch.setattr(decoding, "MOST_VALUES_HELD", 0)
    chance = random.Random(0)
    for _ in range(3000):
        extra = chance.choice([{}, {"id": "\0"}, {"parameters": {"data": [0] * 20}}])
        body = damaged(chance, extra | {"inputs": [tensor(), tensor()]})
        piece_bytes(10**6)
        whole = outcome(read, body)
        piece_bytes(16)
        assert outcome(read, body) == whole, body
    _, [found] = read_request(json.dumps({"inputs": [tensor()]}).encode(), {}, NO_LIMITS)
    assert isinstance(found.pieces.args[1], long_json.LongArray)


def test_any_document_is_parsed_as_it_is_whole(piece_bytes):
    def value(depth):
        if not depth or chance.random() < 0.2:
            return chance.choice(CELLS)
        members = [value(depth - 1) for _ in range(chance.randrange(5))]
        return chance.choice([members, dict(zip(["a", '"[', "}, ", "é"], members, strict=False))])

    def parsed(parse, text):
        try:
            return json.dumps(parse(text))
        except ValueError:
            return None

    chance = random.Random(0)
    for _ in range(4000):
        piece_bytes(chance.choice([1, 8, 40]))
        text = damaged(chance, value(3))
        assert parsed(long_json.parse_in_pieces, text) == parsed(from_json, text), text


@pytest.mark.parametrize("indent", [None, 1])
def test_the_parser_sees_only_pieces_and_a_mistake_keeps_its_place(indent):
    text = json.dumps({"a": {"b": ["x,]"] * 50_000, "c": [[1.5]] * 50_000 + [[7]]}}, indent=indent).encode()
    seen = []
    assert long_json.parse_in_pieces(text, lambda piece: seen.append(len(piece)) or from_json(piece))
    assert max(seen) <= long_json.PIECE_BYTES + 2
    with pytest.raises(ValueError, match="line") as whole:
        from_json(broken := text.replace(b"7", b"?"))
    with pytest.raises(ValueError, match=f"^{whole.value}$"):
        long_json.parse_in_pieces(broken)


def test_a_table_read_in_parts_is_the_table_read_whole(piece_bytes, monkeypatch):
    def read(body, size):
        piece_bytes(size)
        monkeypatch.setattr(frames, "VALUES_AT_ONCE", size)
        try:
            table = read_table(body)
        except DataError as error:
            return str(error)
        return table.schema.types, table.to_pydict()

    chance = random.Random(0)
    for _ in range(300):
        a, b = ([cell for cell in chance.choices([*CELLS, 2, 0.5], k=2) for _ in range(3)] for _ in "ab")
        rows = list(zip(a, b, strict=True))
        shapes = [
            rows,
            [{"a": x, "b": y} for x, y in rows],
            {"a": a, "b": b},
            {"columns": ["a", "b"], "data": rows},
            {"a": dict(enumerate(a)), "b": dict(enumerate(b))},
        ]
        body = json.dumps(chance.choice(shapes)).encode()
        assert read(body, 3) == read(body, 10**6), body


@pytest.mark.parametrize("last", ["é", None, 2.5])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_long_tensor_of_texts_keeps_its_cells(last, is_nested):
    rows = [[f"a],{number}", "b"] for number in range(20_000)] + [["c", last]]
    cells = [cell for row in rows for cell in row]
    tensor = {"name": "x", "shape": [len(rows), 2], "datatype": "BYTES", "data": rows if is_nested else cells}
    _, [read] = read_request(json.dumps({"inputs": [tensor]}).encode(), {}, NO_LIMITS)
    assert [cell for piece in read.pieces(1000) for cell in piece] == cells


@pytest.mark.parametrize("step", [1, 3, 100])
def test_binary_texts_are_the_same_in_any_pieces_and_must_fill_their_bytes(step):
    def read(content):
        tensor = {"name": "x", "shape": [6], "datatype": "BYTES"}
        head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(content)}}]}).encode()
        _, [found] = read_request(head + content, {decoding._LENGTH_HEADER: b"%d" % len(head)}, NO_LIMITS)
        return [text for piece in found.pieces(step) for text in piece.tolist()]

    texts = ["", "é", "a" * 300, "", "bc", ""]
    content = b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, texts))
    assert read(content) == texts
    for wrong in (content[:-1], content[:-5], content + b"\0"):
        with pytest.raises(DataError, match="does not hold 6 values"):
            read(wrong)
