from dataclasses import dataclass, replace

import numpy as np
import pytest
import safetensors.numpy

from cellsvm import Regressor
from cellsvm.core import lazy_records
from cellsvm.core.lazy_records import ByteSource
from cellsvm.core.record_file import open_file, write_model_file
from cellsvm.errors import ModelFileError
from cellsvm.model import Model
from cellsvm.scorers.expansion import Expansion


@pytest.fixture(scope="module")
def fitted():
    X = np.random.default_rng(0).normal(size=(2000, 3)).astype(np.float32)
    return Regressor(kernel="laplace", cell_size=100).fit(X, np.sin(X).sum(axis=1)).model_, X


def counting(content, spans):
    whole = ByteSource.of(content)
    return ByteSource(len(content), lambda wanted: spans.extend(wanted) or whole.read(wanted))


def test_the_safetensors_library_reads_the_file(fitted):
    assert {"record", "shelf"} <= set(safetensors.numpy.load(fitted[0].to_bytes()))


@pytest.mark.parametrize("room", [0, 20_000, 10**9])
def test_cells_read_as_needed_give_the_same_scores_and_the_same_file(fitted, room, monkeypatch):
    monkeypatch.setattr(lazy_records, "BYTES_AT_ONCE", 15_000)
    model, X = fitted
    opened = open_file(Model, ByteSource.of(model.to_bytes()), room)
    for _ in range(2):
        np.testing.assert_array_equal(opened.scores(X), model.scores(X))
    assert opened.to_bytes() == model.to_bytes()


@pytest.mark.parametrize(("room", "reads"), [(0, 2), (20_000, 1)])
def test_one_row_reads_one_cell_and_keeps_it_if_there_is_room(fitted, room, reads):
    (model, X), spans = fitted, []
    opened = open_file(Model, counting(model.to_bytes(), spans), room)
    spans.clear()
    for _ in range(2):
        opened.scores(X[:1])
    assert len(spans) == reads


def test_a_damaged_cell_is_refused_when_it_is_needed_and_the_others_answer(fitted):
    model, X = fitted
    content = model.to_bytes()
    opened = open_file(Model, ByteSource.of(content[:-1] + bytes([content[-1] ^ 1])), 0)
    cells = model.scorer.router.for_scoring(model.scorer.space.place(X)).cell
    others = X[cells < cells.max()]
    np.testing.assert_array_equal(opened.scores(others), model.scores(others))
    for use in (lambda: opened.scores(X), opened.to_bytes):
        with pytest.raises(ModelFileError, match="damaged"):
            use()


@dataclass(frozen=True)
class Several:
    machines: list[Expansion]


@pytest.mark.parametrize("room", [None, 0, 10**9])
def test_a_file_keeps_several_lists_of_cells_apart(fitted, room):
    whole = fitted[0].scorer
    lists = [whole.cells[:3], [], whole.cells[3:]]
    content = write_model_file(Several([replace(whole, cells=cells) for cells in lists]))
    opened = open_file(Several, ByteSource.of(content), room)
    for machine, cells in zip(opened.machines, lists, strict=True):
        assert [cell.numbers.tolist() for cell in machine.cells] == [cell.numbers.tolist() for cell in cells]
    assert write_model_file(opened) == content


def test_prediction_needs_no_report(fitted):
    model, X = fitted
    answers = [each.predict(X, ["intervals"]) for each in (model, replace(model, report=None))]
    np.testing.assert_array_equal(answers[0].intervals, answers[1].intervals)


def test_a_file_of_a_later_format_is_refused_by_name(fitted, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("cellsvm.core.record_file.VERSION", 99)
        content = fitted[0].to_bytes()
    with pytest.raises(ModelFileError, match=r"format version 99.*Upgrade cellsvm"):
        Model.from_bytes(content)
