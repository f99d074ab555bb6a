import numpy as np
import pytest
import safetensors.numpy

from cellsvm import Regressor
from cellsvm.core import lazy_records
from cellsvm.core.lazy_records import ByteSource
from cellsvm.core.record_file import open_file
from cellsvm.errors import ModelFileError
from cellsvm.model import Model


@pytest.fixture(scope="module")
def fitted():
    X = np.random.default_rng(0).normal(size=(2000, 3)).astype(np.float32)
    return Regressor(cell_size=100).fit(X, np.sin(X).sum(axis=1)).model_, X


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
