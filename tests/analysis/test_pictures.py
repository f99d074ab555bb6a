"""The data behind the report's charts, against scikit-learn and NumPy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve

from cellsvm import Classifier, Clustering, ExpectileRegressor, OneClass, QuantileRegressor, Regressor, load
from cellsvm.analysis.example import example_of
from cellsvm.report.page import report_page
from cellsvm.report.pictures import MOST_CLASSES, MOST_CURVES, _calibration, _roc_curve, cluster_pictures


def rows(count=400, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 3))
    return X, X[:, 0] + 0.5 * random.normal(size=count)


@pytest.mark.parametrize("seed", range(10))
def test_a_roc_curve_is_scikit_learns_even_with_ties(seed):
    random = np.random.default_rng(seed)
    is_own = np.append(random.random(random.integers(1, 2000)) < random.random(), [True, False])
    ranks = (is_own + random.normal(size=len(is_own))).round(seed % 4)
    curve = _roc_curve("a", ranks, is_own, ranks > 0)
    assert curve.area == pytest.approx(roc_auc_score(is_own, ranks))
    exact = set(zip(*np.round(roc_curve(is_own, ranks, drop_intermediate=False)[:2], 4), strict=True))
    points = list(zip(curve.false_alarm_rates, curve.detection_rates, strict=True))
    assert set(points) <= exact and points[0] == (0, 0) and points[-1] == (1, 1)


@pytest.mark.parametrize("count", [1, 9, 25, 3000])
def test_calibration_groups_hold_every_row_once(count):
    random = np.random.default_rng(count)
    stated = np.append(random.beta(0.3, 1, count - 1), 1.0)
    is_true = random.random(count) < stated
    found = _calibration(None, stated, is_true)
    assert sum(found.rows) == count and min(found.rows) >= min(count, 10)
    groups = np.split(np.argsort(stated), np.cumsum(found.rows)[:-1])
    assert found.stated == pytest.approx([stated[group].mean() for group in groups], abs=1e-4)
    assert found.observed == pytest.approx([is_true[group].mean() for group in groups], abs=1e-4)


def test_the_confusion_matrix_is_of_the_held_out_rows_and_follows_a_selection():
    X, value = rows()
    model = Classifier().fit(X, np.where(value > 0.7, "rare", "usual"))
    eager = model.select(probability=0.1)
    for each in (model, eager):
        outputs, report = each.model_.outputs, each.report_
        counts = np.array(report.pictures.confusion.counts)
        assert (counts == confusion_matrix(outputs.held_out.truth, outputs.held_labels())).all()
        error = 1 - counts.trace() / counts.sum()
        assert error * (1 + report.validation.optimism) == pytest.approx(report.validation.estimate)
        (curve,) = report.pictures.roc_curves
        assert curve.label == "rare" and curve.area > 0.9
        assert curve.decision == pytest.approx((counts[:, 0] / counts.sum(axis=1))[::-1])
    assert eager.report_.pictures.roc_curves[0].decision[0] > model.report_.pictures.roc_curves[0].decision[0]


def test_of_many_classes_the_mistaken_and_the_commonest_are_shown_and_the_rest_pooled():
    labels = np.repeat(np.arange(40), [6] * 12 + [8] * 28)
    X = np.eye(40)[np.maximum(labels, 1)]  # the rare classes 0 and 1 cannot be told apart
    X += np.random.default_rng(0).normal(scale=0.01, size=X.shape)
    pictures = Classifier(kernel="linear").fit(X, labels).report_.pictures
    assert (
        pictures.confusion.classes == [0, 1, *range(12, 40)]
        and len(pictures.confusion.classes) == MOST_CLASSES
    )
    assert np.sum(pictures.confusion.counts, axis=1).tolist() == [6, 6] + [8] * 28 + [60]
    assert [curve.label for curve in pictures.roc_curves] == [0, 1, *range(12, 10 + MOST_CURVES)]


def test_residuals_give_the_validation_figure_and_lie_in_their_bands():
    report = Regressor().fit(*rows()).report_
    sample, bands = report.pictures.sample, report.pictures.bands
    residuals = np.subtract(sample.targets, sample.predictions)
    raised = np.mean(residuals**2) * (1 + report.validation.optimism)
    assert raised**0.5 == pytest.approx(report.validation.estimate)
    below = [np.mean(residuals <= np.interp(sample.predictions, bands.centres, own)) for own in bands.values]
    assert below == pytest.approx(bands.levels, abs=0.04)


@pytest.mark.parametrize("kind", [QuantileRegressor, ExpectileRegressor])
def test_levels_are_reached_and_their_bands_do_not_cross(kind):
    pictures = kind(levels=[0.1, 0.5, 0.9]).fit(*rows()).report_.pictures
    assert pictures.levels_reached == pytest.approx([0.1, 0.5, 0.9], abs=0.05)
    assert (np.diff(pictures.bands.values, axis=0) > 0).all()


def test_the_scores_below_zero_are_the_false_alarms():
    report = OneClass(false_alarm_rate=0.1).fit(rows()[0]).report_
    edges, counts = np.array(report.pictures.scores.edges), np.array(report.pictures.scores.rows)
    assert counts[edges[:-1] < 0].sum() / counts.sum() == pytest.approx(
        report.summary.alarms.false_alarm_rate
    )


def test_cluster_shares_are_those_of_the_labels():
    X = rows()[0][:, :1] * 0.1 + np.repeat([0, 10], [300, 100])[:, None]
    model = Clustering().fit(X)
    assert model.report_.pictures.clusters.shares == pytest.approx(np.bincount(model.labels_) / 400)


@pytest.mark.parametrize("shape", [(50, 4), (20, 60)])
def test_the_cluster_map_shows_the_principal_components(shape):
    points = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    found = cluster_pictures(points, np.zeros(len(points), np.int64), np.ones(len(points))).clusters
    assert np.abs([found.x, found.y]) == pytest.approx(np.abs(PCA(2).fit_transform(points).T), abs=1e-3)


def test_a_page_holds_its_title_and_report_as_text_and_survives_the_model_file(tmp_path):
    X, value = rows(60)
    model = Regressor().fit(pd.DataFrame(X, columns=["</script>", "<!--<script>", "{title}"]), value * 1e100)
    model.save(tmp_path / "model")
    page = report_page(load(tmp_path / "model").report_, "<b>")
    assert page == report_page(model.report_, "<b>")
    assert page.count("</script>") == 3 and "<!--" not in page and "<h1>&lt;b&gt;</h1>" in page


def test_the_example_row_is_typical_and_predicted_without_a_warning():
    X, value = rows(101)
    days = pd.date_range("2020-01-01", periods=101).strftime("%Y-%m-%d")
    frame = pd.DataFrame(
        {"x": X[:, 0], "day": days, "ok": X[:, 1] > 0, "pet": ["Cat", "Dog", "Eel"] * 33 + [""] * 2}
    )
    model = Regressor().fit(frame, value).model_
    example = example_of(model.encoder)
    assert example.row == {"x": np.median(X[:, 0]), "day": "2020-02-20", "ok": "no", "pet": "Cat"}
    assert example.categories == {"ok": ["no", "yes"], "pet": ["Cat", "Dog", "Eel"]}
    assert not model.predict([example.row]).warnings
