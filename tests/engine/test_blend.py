"""The members of the default model against plain float64 witnesses, and what the blend promises."""

import threading

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from cellsvm import Classifier, QuantileRegressor, Regressor
from cellsvm.core.control import Control
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.errors import Cancelled
from cellsvm.model import Model
from cellsvm.problems.problem import Problem
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cpu.backfitting import LANES, PARTS, backfit
from cellsvm.table import as_table
from cellsvm.training import train
from cellsvm.training.mixtures import fit_mixture
from cellsvm.training.product import SMALLEST_RIDGE, likelihood_gradient
from cellsvm.training.recurrence import without_one_copy
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles


def loans(rows, seed=0):
    """A rare class that a skewed number, a step and a category bring on, beside useless columns."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 6))).add_prefix("noise")
    X = X.assign(debt=rng.lognormal(size=rows), age=rng.uniform(18, 80, rows))
    X["town"] = np.char.add("t", rng.integers(40, size=rows).astype(str))
    logit = np.log(X.debt) - 0.8 * (X.age > 30) + 0.6 * np.sin(X.town.str[1:].astype(int)) - 2.8
    return X, rng.random(rows) < expit(logit), logit


@pytest.fixture(scope="module")
def lender():
    return Classifier().fit(*loans(4000)[:2])


@pytest.mark.parametrize("is_curve", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_terms_fit_and_evidence_are_those_of_the_dense_ridge(is_curve, seed):
    rng, levels = np.random.default_rng(seed), 7
    positions = rng.uniform(0, levels - 1, 200) if is_curve else rng.integers(levels, size=200)
    weights, y = rng.random((200, LANES), np.float32), rng.standard_normal((200, LANES), np.float32)
    trends, variances = rng.normal(size=(levels + 1, 2)), rng.uniform(0.01, 1, (1, LANES, PARTS))
    values, residuals = np.zeros((levels + 1, LANES), np.float32), y.copy()
    layout = np.float32([positions]), np.array([0, levels + 1]), np.array([is_curve]), trends
    evidence = backfit(*layout, variances, weights, residuals, values, 2)

    hats = np.maximum(1 - np.abs(positions[:, None] - np.arange(levels)), 0)
    parts = (
        [trends[:-1, :1], trends[:-1, 1:], np.tri(levels, levels - 1, -1)] if is_curve else [np.eye(levels)]
    )
    owner = np.repeat(range(len(parts)), [part.shape[1] for part in parts])
    design = hats @ np.hstack([*parts, np.ones((levels, 1))])
    for lane in range(LANES):
        ridge = np.append(1 / variances[0, lane, owner], 0)
        inverse = np.linalg.inv(design.T * weights[:, lane] @ design + np.diag(ridge))
        solved = inverse @ design.T @ (weights[:, lane] * y[:, lane])
        expected = [np.bincount(owner, own[:-1]) for own in (solved**2, 1 - ridge * inverse.diagonal())]
        np.testing.assert_allclose(y[:, lane] - residuals[:, lane], design @ solved, atol=1e-4)
        np.testing.assert_allclose(evidence[0, lane, :, : len(parts)], expected, atol=1e-4)


def product_kernel(left, right, weights, measures):
    reach = cdist(left[:, :measures], right[:, :measures], "cityblock", w=weights[:measures])
    return np.exp(-reach - (left[:, None, measures:] != right[:, measures:]) @ weights[measures:])


@pytest.mark.parametrize(("measures", "categories"), [(3, 2), (0, 1), (5, 0)])
def test_the_product_kernel_and_its_likelihoods_slopes_follow_their_formulas(measures, categories):
    rng, backend = np.random.default_rng(measures), CpuBackend(Pool(1))
    rows = np.hstack([rng.random((70, measures)), rng.integers(4, size=(70, categories))]).astype(np.float32)
    logs, y, weight = (
        rng.normal(size=rows.shape[1] + 2) / 2,
        rng.normal(size=(2, 70)),
        rng.uniform(0.5, 2, 70),
    )

    def deviance(logs):
        K = product_kernel(rows, rows, np.exp(logs[:-2]), measures) + SMALLEST_RIDGE * np.eye(70)
        K = np.exp(logs[-2]) * K + np.diag(np.exp(logs[-1]) / weight)
        return np.linalg.slogdet(K)[1] + np.trace(y @ np.linalg.solve(K, y.T)) / len(y)

    slopes = [(deviance(logs + step) - deviance(logs - step)) / 2e-5 for step in 1e-5 * np.eye(len(logs))]
    found = likelihood_gradient(rows.T.copy(), measures, logs, y, weight)
    np.testing.assert_allclose(found, slopes, atol=0.02)
    weights = np.concatenate([np.ones(measures), np.exp(logs[measures:-2])])
    kernel = Kernel("product", prices=tuple(weights[measures:]))
    sums = backend.evaluate(rows[:9], backend.load(rows), kernel, np.float32(y))
    np.testing.assert_allclose(sums, y @ product_kernel(rows, rows[:9], weights, measures), atol=1e-4)


def test_leaving_one_copy_out_is_a_fit_without_it(witness):
    rng = np.random.default_rng(0)
    point, copies, y = np.array([0, 0, 1, 2, 2, 3]), np.array([3, 1, 2, 1, 1, 4]), rng.normal(size=6)
    K = witness.kernel("laplace", 1, *[rng.normal(size=(4, 2))[point]] * 2)

    def scores(weight):
        return K @ np.linalg.solve(weight[:, None] * K + np.eye(6), weight * y)

    held_out = [scores(copies * (point != point[row]))[row] for row in range(6)]
    expected = [scores(copies - np.eye(6)[row])[row] for row in range(6)]
    rows = Distinct(point, K, y, copies * 1.0, point, point, y, copies)
    found = without_one_copy(rows, y[None], np.array([held_out]), scores(copies)[None])
    np.testing.assert_allclose(found[0], expected)


@pytest.mark.parametrize("classes", [0, 2])
def test_weights_follow_what_each_member_adds_and_a_useless_one_gets_none(classes):
    rng = np.random.default_rng(0)
    members = rng.normal(size=(3, 1, 20_000))
    truth = 0.7 * members[0, 0] + 0.3 * members[1, 0] - 1
    target = 1.0 * (rng.random(20_000) < expit(truth)) if classes else truth + rng.normal(size=20_000)
    mixture = fit_mixture(Problem("squared", classes), list(members), target, np.ones(20_000))
    np.testing.assert_allclose([*mixture.weights, *mixture.intercept], [0.7, 0.3, 0, -1], atol=0.04)
    assert mixture.weights[2] == 0


def test_a_rare_class_is_ranked_nearly_as_well_as_it_can_be_whatever_the_seed():
    (X, y, _), (later, truth, logit) = loans(4000), loans(20_000, seed=1)
    chances = [Classifier(random_state=seed).fit(X, y).predict_proba(later)[:, 1] for seed in range(3)]
    areas = [roc_auc_score(truth, own) for own in chances]
    assert min(areas) > roc_auc_score(truth, logit) - 0.04 and np.ptp(areas) < 0.01
    assert np.mean(chances) == pytest.approx(y.mean(), rel=0.05)


def test_the_report_describes_the_blend(lender):
    report, (later, truth, _) = lender.report_, loans(20_000, seed=1)
    assert [member.name for member in report.members] == ["additive", "product", "radial"]
    assert sum(member.weight for member in report.members) == pytest.approx(1)
    chances, others = lender.predict_proba(later)[:, 1], report.validation.others
    assert others.auc == pytest.approx(roc_auc_score(truth, chances), abs=0.06)
    assert others.log_loss == pytest.approx(log_loss(truth, chances), rel=0.15)
    assert report.baselines.constant == pytest.approx(loans(4000)[1].mean(), abs=0.001)
    assert next(iter(report.importances)) == "debt" and set(list(report.importances)[1:3]) == {"age", "town"}
    effects = {effect.column: effect for effect in report.pictures.effects}
    assert effects["debt"].answers[-1] > 5 * effects["debt"].answers[0] and effects["debt"].values[0] > 0
    assert all(name.startswith("t") for name in effects["town"].values)


def test_a_saved_blend_answers_the_same_alone_and_in_a_batch(lender):
    rows, opened = loans(50, seed=2)[0], Model.from_bytes(lender.model_.to_bytes())
    alone = [opened.predict(rows[at : at + 1], ["probabilities"]).probabilities[0] for at in range(50)]
    np.testing.assert_allclose(alone, lender.predict_proba(rows), atol=1e-5)


def test_the_additive_member_finds_a_pair_of_categories_that_says_nothing_apart():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(12, size=(4000, 3)), rng.normal(size=(12, 12))
    effects -= effects.mean(axis=0) + effects.mean(axis=1)[:, None]
    X, truth = (
        pd.DataFrame(np.char.add("k", codes.astype(str))).assign(x=rng.random(4000)),
        effects[*codes.T[:2]],
    )
    model = Regressor(kernel="additive").fit(X[:3000], truth[:3000] + rng.normal(size=3000))
    assert np.std(model.predict(X[3000:]) - truth[3000:]) < 0.3
    assert (model.report_.summary.kernel, model.report_.summary.support_vectors) == ("additive", 0)


def test_categories_that_were_met_once_do_not_inflate_a_rare_class():
    rng = np.random.default_rng(0)
    is_odd = rng.random((12_000, 6)) < 0.15
    codes = np.where(is_odd, rng.integers(10, 1000, is_odd.shape), rng.integers(10, size=is_odd.shape))
    codes[is_odd & (rng.random(is_odd.shape) < 0.3)] += 10**6
    X, y = pd.DataFrame(codes).astype("category"), rng.logistic(size=12_000) + is_odd.sum(axis=1) > 3.5
    chances = Classifier(kernel="additive").fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1]
    assert chances.mean() == pytest.approx(y[:4000].mean(), rel=0.04)


def test_the_product_member_finds_an_interaction_of_three_columns():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(3000, 6))
    y = (X[:, :3] > 1).all(axis=1) + 0.1 * rng.normal(size=3000)
    additive, product = (Regressor(kernel=name).fit(X[:2000], y[:2000]) for name in ("additive", "product"))
    assert 1 - product.score(X[2000:], y[2000:]) < 0.8 * (1 - additive.score(X[2000:], y[2000:]))
    assert product.report_.summary.kernel == "product" and not product.report_.search


def test_on_a_smooth_surface_the_other_members_are_not_trained():
    X = np.random.default_rng(0).uniform(-3, 3, size=(7000, 3))
    report = Regressor().fit(X, np.sin(X.prod(axis=1) / 3)).report_
    assert not report.members and report.summary.kernel in ("laplace", "matern", "gaussian")


def test_quantiles_gain_from_the_members_for_the_mean():
    later, _, truth = loans(3000, seed=1)
    best = truth.to_numpy()[:, None] + [-1.2816, 1.2816]

    def error(kernel, seed):
        X, _, logit = loans(1500, seed=seed)
        y = logit + np.random.default_rng(seed + 100).normal(size=1500)
        return np.abs(
            QuantileRegressor(levels=(0.1, 0.9), kernel=kernel).fit(X, y).predict(later) - best
        ).mean()

    assert np.mean([error("auto", seed) / error("laplace", seed) for seed in range(2, 6)]) < 0.9


def test_an_upsampled_class_does_not_make_the_blend_trust_its_memory():
    (X, y, _), (later, truth, _) = loans(2500), loans(20_000, seed=1)
    copies = np.repeat(np.arange(2500), np.where(y, 8, 1))
    plain, upsampled = Classifier().fit(X, y), Classifier().fit(X.iloc[copies], y[copies])
    areas = [roc_auc_score(truth, model.predict_proba(later)[:, 1]) for model in (plain, upsampled)]
    assert areas[1] > areas[0] - 0.02


@pytest.mark.parametrize("options", [{"kernel": "matern"}, {"gamma": 0.1}, {"C": 1.0}, {"loss": "hinge"}])
def test_naming_a_kernel_or_a_parameter_gives_one_machine(options):
    report = Classifier(**options).fit(*loans(300)[:2]).report_
    assert not report.members and report.summary.kernel in ("matern", "gaussian")


def test_a_members_kernel_refuses_the_options_of_one_machine():
    with pytest.raises(ValueError, match=r"C=1\.0 does not apply to kernel='additive'"):
        Config(kernel="additive", C=1.0)


def test_little_memory_changes_how_many_cells_run_at_once_and_not_the_model(wavy, monkeypatch):
    monkeypatch.setattr("cellsvm.training.budget.free_memory", lambda: 150e6)
    X, y = wavy(3000)
    one, two = (Regressor(kernel="laplace", n_jobs=threads).fit(X, y).predict(X) for threads in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_importances_of_a_wide_table_find_its_column_and_heed_a_cancel():
    X, cancelled = np.random.default_rng(0).normal(size=(120, 3000)), threading.Event()
    table, roles = as_table(np.column_stack([X, 3 * X[:, 1234]])), Roles(target="c3001")
    assert next(iter(train(table, roles, Config()).report.importances)) == "c1235"
    with pytest.raises(Cancelled):
        train(
            table,
            roles,
            Config(),
            Control(lambda _, stage: stage == "assembling" and cancelled.set(), cancelled),
        )


def test_the_search_and_the_choices_name_what_the_model_has(wavy):
    X, y = wavy(9000, noise=0.05)
    report = Regressor().fit(X, y * X[:, 2]).report_
    summary, raced = report.summary, [point for point in report.search if point.stage == "pilot"]
    assert {point.kernel for point in report.search} == {
        choice.value for choice in report.choices if choice.name == "kernel"
    }
    best = min(raced, key=lambda point: point.loss)
    assert len(raced) > 1 and (best.gamma, best.C) == pytest.approx((summary.gamma, summary.C))


def test_few_rows_of_many_useless_columns_meet_no_cliff():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1500, 30))
    y = 2 * X[:, 0] + 1.5 * np.sin(2 * X[:, 1]) + 0.7 * X[:, 2] * X[:, 3] + 0.3 * rng.normal(size=1500)
    fewer, more = (np.std(Regressor().fit(X[:n], y[:n]).predict(X[520:]) - y[520:]) for n in (480, 520))
    assert fewer < 1.25 * more
