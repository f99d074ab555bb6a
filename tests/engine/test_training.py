import threading

import numpy as np
import pytest

from cellsvm import Classifier, QuantileRegressor, Regressor
from cellsvm.core import resources
from cellsvm.core.arrays import pack, unpack
from cellsvm.core.control import Control
from cellsvm.core.pool import SerialBlas
from cellsvm.core.rows import Rows
from cellsvm.errors import Cancelled, LimitError, ModelFileError
from cellsvm.model import Model
from cellsvm.table import as_table
from cellsvm.training import Part, Plan, Session, assemble, budget, fit_part, plan, survey_table, train
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

ROLES = Roles(target="c4")
FIXED = {"gamma": 0.7, "C": 3.0, "scaling": "none", "folds": 1}


def table_of(X, y):
    return as_table(np.column_stack([X, y]))


@pytest.mark.parametrize("loss", ["squared", "epsilon", "pinball"])
def test_c_and_epsilon_are_in_the_targets_own_units(witness, wavy, loss):
    X, y = wavy(130)
    y, epsilon = 100 + 7 * y, 1.5 * (loss == "epsilon")
    options = {"squared": {}, "epsilon": {"epsilon": epsilon}, "pinball": {"levels": [0.3]}}[loss]
    model = (QuantileRegressor if loss == "pinball" else Regressor)(**FIXED, **options, tol=1e-8).fit(X, y)
    K = witness.kernel("gaussian", 0.7, X, X)
    expected = y.mean() + K @ witness.solve(loss, K, y - y.mean(), np.full(130, 3.0), 0.3, epsilon)
    np.testing.assert_allclose(model.predict(X).ravel(), expected, atol=0.05)


@pytest.mark.parametrize("cells", ["random", "tree", "overlap"])
@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_polishing_reaches_the_unsplit_optimum(witness, wavy, loss, cells):
    X, y = wavy(400)
    signs, K = np.sign(y), witness.kernel("gaussian", 0.7, X, X)
    centre = signs.mean() * (loss == "squared")
    expected = centre + K @ witness.solve(loss, K, signs - centre, np.full(400, 3.0))
    model = Classifier(**FIXED, loss=loss, cells=cells, cell_size=100, polish=True).fit(X, signs)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=0.03)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_without_room_for_the_matrix_one_cell_reaches_the_same_optimum(wavy, monkeypatch, loss):
    X, y = wavy(5000)
    options = {**FIXED, "loss": loss, "cells": "none", "polish": True}
    roomy = Classifier(**options).fit(X, y > 0)
    monkeypatch.setattr(budget, "free_memory", lambda: 130e6)
    assert budget.largest_matrix(Config(), 5000, 3, 1) < 2000
    cramped = Classifier(**options).fit(X, y > 0)
    assert not cramped.report_.warnings
    np.testing.assert_allclose(cramped.decision_function(X), roomy.decision_function(X), atol=0.03)


def test_rows_that_cannot_fit_in_memory_are_refused_with_the_estimate(wavy, monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 1e6)
    with pytest.raises(LimitError, match=r"needs about \d+ MB, but 1 MB is free"):
        Regressor().fit(*wavy(5000))


@pytest.mark.parametrize(("limit", "used"), [("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")])
def test_a_containers_memory_limit_is_respected(tmp_path, monkeypatch, limit, used):
    (tmp_path / limit).write_text("300000000\n")
    (tmp_path / "memory.stat").write_text(f"file 90000000\n{used} 100000000\n")
    monkeypatch.setattr(resources, "_own_cgroups", lambda: [tmp_path])
    assert resources.free_memory() == 200_000_000


@pytest.mark.parametrize(
    "options", [{"cell_size": 150}, {"loss": "hinge"}, {"search": "grid", "grid_size": 3}]
)
def test_threads_do_not_change_the_model(wavy, options):
    X, y = wavy(3000)
    one, two = (train(table_of(X, y > 0), ROLES, Config(n_jobs=threads, **options)) for threads in (1, 2))
    np.testing.assert_array_equal(one.scores(X), two.scores(X))
    untimed = {"members": {"__all__": {"seconds"}}}
    assert one.report.model_dump(exclude=untimed) == two.report.model_dump(exclude=untimed)


@pytest.mark.parametrize("cells", ["tree", "voronoi", "bootstrap"])
def test_the_three_calls_through_bytes_and_batches_give_the_one_process_model(wavy, cells):
    X, y = wavy(4000)
    table, config = table_of(X, y), Config(cells=cells, cell_size=100)
    with SerialBlas():
        planned = unpack(Plan, pack(plan(survey_table(table, ROLES, config), Session(1, Control()))))
        routed = {part: [] for part in range(planned.parts)}
        for start in range(0, 4000, 900):
            batch = planned.encoder.training_rows(table.slice(start, 900), start)
            for part, rows in planned.route(batch):
                routed[part].insert(0, batch[rows])
        stored = [
            pack(fit_part(planned, part, Rows.join(rows), Session(1, Control())))
            for part, rows in routed.items()
        ]
        model = assemble(planned, [unpack(Part, content) for content in stored], Session(1, Control()))
    assert len(stored) > 1
    np.testing.assert_array_equal(model.scores(X), train(table, ROLES, config).scores(X))


def test_a_row_in_several_halos_counts_as_one_support_vector(wavy):
    expansion = train(table_of(*wavy(2000)), ROLES, Config(kernel="laplace", cell_size=200)).scorer
    numbers = np.concatenate([cell.numbers for cell in expansion.cells])
    assert expansion.vectors_in_cells == len(numbers) > 2600
    assert expansion.support_vectors == len(np.unique(numbers)) == 2000


def test_a_grid_is_solved_in_full_in_every_cell_and_a_race_is_not(wavy):
    X, y = wavy(900)
    options = {"gamma": [0.1, 0.3, 1, 3], "C": [0.1, 1, 10, 100, 1000], "cell_size": 300}
    grid, race = (Regressor(**options, search=search).fit(X, y).report_.search for search in ("grid", "race"))
    assert [(row.stage, row.cells, row.converged) for row in grid] == [("cells", 3, True)] * 20
    assert len(race) < 20


def test_an_automatic_grid_extends_past_a_winner_on_its_edge(wavy):
    X, y = wavy(300, noise=0)
    model = Regressor(search="grid", kernel="gaussian", scaling="none", grid_size=6).fit(X, y)
    assert len(model.report_.search) > 36
    assert model.best_params_["C"] > 3001


def test_on_smooth_noisy_rows_the_blend_beats_cells_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 12))
    truth = np.sin(X[:, :6]).sum(axis=1) + X[:, 6:].sum(axis=1) / 2
    y = truth + 2 * rng.normal(size=len(X))
    both, alone = (Regressor(kernel=kernel).fit(X[:20_000], y[:20_000]) for kernel in ("auto", "gaussian"))
    errors = [np.std(model.predict(X[20_000:]) - truth[20_000:]) for model in (both, alone)]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "hinge", "search": "grid"}, {"cells": "none"}, {"cells": "random", "polish": True}],
)
def test_a_spent_time_limit_still_gives_a_complete_model_that_says_so(wavy, options):
    X, y = wavy(12_000)
    model = Classifier(time_limit=1e-3, **options).fit(X, y > 0)
    assert model.score(X, y > 0) > 0.75
    assert any("time limit" in warning for warning in model.report_.warnings)


def test_progress_rises_and_cancelling_stops_training(wavy):
    table, seen, cancelled = table_of(*wavy(2000)), [], threading.Event()
    train(table, ROLES, Config(cell_size=200), Control(lambda fraction, stage: seen.append(fraction)))
    assert seen == sorted(seen) and len(seen) > 10 and seen[-1] <= 1
    with pytest.raises(Cancelled):
        train(
            table,
            ROLES,
            Config(cell_size=200),
            Control(lambda fraction, stage: fraction > 0.3 and cancelled.set(), cancelled),
        )


def test_a_damaged_model_file_is_refused_wherever_the_damage_is(wavy):
    X, y = wavy(60)
    model = train(table_of(X, y), ROLES, Config())
    content, rng = model.to_bytes(), np.random.default_rng(0)
    assert Model.from_bytes(content).report == model.report
    for position in rng.integers(len(content), size=200):
        for damaged in (
            content[:position],
            content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :],
        ):
            with pytest.raises(ModelFileError):
                Model.from_bytes(damaged)


def test_a_search_in_one_cell_reports_its_progress(wavy):
    shares = []
    config = Config(search="grid", gamma=[0.1, 1], C=[1, 10], kernel="gaussian", n_jobs=1)
    control = Control(lambda share, stage: shares.append(share))
    train(table_of(*wavy(200)), ROLES, config, control)
    assert shares == sorted(shares)
    assert sum(0.2 < share < 0.95 for share in set(shares)) == 3
