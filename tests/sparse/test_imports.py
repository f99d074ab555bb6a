"""Imported models against the real LIBSVM."""

import math
from ctypes import c_double
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from cellsvm import load
from cellsvm.errors import DataError, ModelFileError
from cellsvm.model.importing import import_model

svm = pytest.importorskip("libsvm.svm", reason="./run test installs libsvm-official")
svmutil = pytest.importorskip("libsvm.svmutil")

SVMLIGHT = """SVM-light Version V6.02
{} # kernel type
3 # kernel parameter -d
0.25 # kernel parameter -g
0.5 # kernel parameter -s
2 # kernel parameter -r
empty# kernel parameter -u
9 # highest feature index
4 # number of training documents
4 # number of support vectors plus 1
0.125 # threshold b, each following line is a SV (starting with alpha*y)
0.75 1:0.5 9:-1 #first
-0.5 qid:0 2:1.5 9:0.25 #
-0.25 #
"""


def as_nodes(X):
    return [dict(zip((row.indices + 1).tolist(), row.data.tolist(), strict=True)) for row in X]


def their_decisions(model, X):
    """svm_predict overruns its buffer for a nu-SVC of more than two classes, so the C function is called."""
    values, rows = (c_double * math.comb(model.get_nr_class(), 2))(), []
    for row in as_nodes(X):
        rows.append(
            (svm.libsvm.svm_predict_values(model, svm.gen_svm_nodearray(row)[0], values), list(values))
        )
    return zip(*rows, strict=True)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1, "openmp"):
        yield


@pytest.fixture
def trained(words, tmp_path):
    def train(options, classes=2):
        X, y = words(160, 120, classes=classes)
        is_regression = options[3] in "34"
        y = X @ np.sin(np.arange(120)) if is_regression else np.array([7, -1, 3, 0])[y]
        path = str(tmp_path / "model")
        svmutil.svm_save_model(path, svmutil.svm_train(y.tolist(), as_nodes(X), f"{options} -q"))
        queries = words(60, 150, seed=1)[0].tolil()  # wider than the training rows
        queries[0] = 0
        return path, svmutil.svm_load_model(path), queries.tocsr()

    return train


@pytest.mark.parametrize(
    "kernel", ["0", "1 -d 2 -r 1 -g 0.5", "1 -d 3 -r -0.5 -g 0.3", "2 -g 0.2", "3 -g 0.1 -r -1"]
)
@pytest.mark.parametrize(("kind", "classes"), [(0, 2), (0, 4), (1, 3), (2, 2), (3, 2), (4, 2)])
def test_labels_and_decision_values_are_libsvms(trained, kind, classes, kernel):
    path, theirs, X = trained(f"-s {kind} -n 0.2 -t {kernel}", classes)
    labels, values = their_decisions(theirs, X)
    imported = load(path)
    imported.save(path)
    for ours in (imported, load(path)):
        np.testing.assert_allclose(ours.predict(X), labels, atol=1e-9)
        if kind < 3:
            own = ours.pairwise_decision_function(X) if kind < 2 else ours.decision_function(X)[:, None]
            np.testing.assert_allclose(own, values, rtol=1e-9, atol=1e-9)
    if kind < 2 and classes == 2:
        assert (imported.classes_[(imported.decision_function(X) > 0) * 1] == labels).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_libsvms(trained, classes, monkeypatch):
    monkeypatch.setattr(
        "cellsvm.scorers.flat_machine.MOST_SCORES", 50
    )  # so that the rows are answered in pieces
    path, theirs, X = trained("-s 0 -g 0.1 -b 1", classes)
    expected = np.array(svmutil.svm_predict([], as_nodes(X), theirs, "-q -b 1")[2])[
        :, np.argsort(theirs.get_labels())
    ]
    np.testing.assert_allclose(load(path).predict_proba(X), expected, atol=1e-9)


def test_a_regressions_intervals_come_from_its_laplace_scale(trained):
    path, theirs, X = trained("-s 3 -b 1")
    low, high = load(path).predict_interval(X, 0.9).T
    np.testing.assert_allclose((high - low) / 2, theirs.get_svr_probability() * np.log(10), rtol=1e-3)


@pytest.mark.parametrize("kind", range(4))
def test_an_svmlight_model_scores_by_its_formula(kind, tmp_path):
    (tmp_path / "model").write_text(SVMLIGHT.format(kind), newline="\r\n")
    X, vectors = np.random.default_rng(0).standard_normal((20, 11)), np.zeros((3, 11))
    vectors[[0, 0, 1, 1], [0, 8, 1, 8]] = 0.5, -1, 1.5, 0.25
    products, squared = X @ vectors.T, ((X[:, None] - vectors) ** 2).sum(axis=2)
    values = [products, (products / 2 + 2) ** 3, np.exp(-squared / 4), np.tanh(products / 2 + 2)][kind]
    model, expected = load(tmp_path / "model"), values @ [0.75, -0.5, -0.25] - 0.125
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-12)
    assert model.predict(X).tolist() == np.where(expected > 0, 1, -1).tolist()


def test_an_imported_model_is_evaluated_and_explained_but_not_selected(trained):
    path, _, X = trained("-s 0 -t 1 -d 2 -r 1", 3)
    model = load(path)
    assert model.evaluate(X, model.predict(X)).metrics["error"] == 0
    for row in model.explain(X[:3]).explanations:
        assert row.base + sum(row.contributions.values()) == pytest.approx(row.score)
    assert model.report_.choices[0].value == "LIBSVM c_svc"
    with pytest.raises(DataError, match="imported classifier"):
        model.select(threshold=0.5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"kernel_type rbf", b"kernel_type precomputed", "kernel_type is 'precomputed'"),
        (b"\nSV\n", b"\n", "no line SV"),
        (b"total_sv ", b"total_sv 9", "cut short"),
        (b"nr_class 2", b"nr_class 99999", "nr_class has 99999"),
        (b"gamma ", b"gamma -", "must not be negative"),
        (b"rho ", b"rho nan ", "rho should have 1 value"),
        (b"nr_sv ", b"nr_sv 1", "nr_sv must add up"),
        (b"\nSV\n", b"\nSV\n1 x:1\n", "In line 10, 'x:1'"),
        (b"svm_type c_svc", b"solver_type L2R_LR", "LIBLINEAR"),
    ],
)
def test_a_faulty_model_is_refused_with_the_cause(trained, old, new, cause):
    with pytest.raises(ModelFileError, match=cause):
        import_model(Path(trained("-s 0")[0]).read_bytes().replace(old, new))


@pytest.mark.parametrize("options", ["-s 0 -t 1 -d 2 -b 1", "-s 2 -t 2", "-s 3 -t 0 -b 1", None])
def test_a_damaged_model_is_refused_or_predicts_finite_scores(words, options, tmp_path):
    rng, (X, y), path = np.random.default_rng(0), words(9, 12, 3), tmp_path / "model"
    path.write_text(SVMLIGHT.format(1))
    if options:
        svmutil.svm_save_model(
            str(path), svmutil.svm_train([k % 3 for k in range(len(y))], as_nodes(X), f"{options} -q")
        )
    pieces = [b"", b"\n", b" ", b"-", b"0", b"9", b"e99", b":", b"#", b"\xff", b"nan", b"99999999999", b"."]
    served = 0
    for _ in range(500):
        content = path.read_bytes()
        for at in rng.integers(len(content), size=rng.integers(1, 3)):
            content = content[:at] + pieces[rng.integers(len(pieces))] + content[at + rng.choice([0, 1, 9]) :]
        try:
            model = import_model(content)
        except ModelFileError:
            continue
        answer, served = model.predict(X, model.outputs.extras), served + 1
        assert np.isfinite(answer.scores).all()
        assert answer.probabilities is None or np.allclose(answer.probabilities.sum(axis=1), 1)
    assert 20 < served < 480
