import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cellsvm.cells.routers import fit_router
from cellsvm.cells.tree import some_leaves
from cellsvm.core.pool import Pool


@pytest.fixture(scope="module")
def points():
    return np.float32(np.random.default_rng(0).normal(size=(6000, 4)) * [3, 2, 1, 1])


def training_routes(method, points, cells, halo=0.0):
    router = fit_router(method, points, cells, halo, seed=1)
    return router, router.for_training(
        points, np.random.default_rng(0).integers(2**63, size=len(points), dtype=np.uint64)
    )


@pytest.mark.parametrize("cells", [2, 7, 60])
def test_tree_cells_are_even_and_their_halos_are_bounded_at_any_depth(points, cells):
    router, routes = training_routes("tree", points, cells, halo=0.5)
    own, halo = (
        np.bincount(routes.cell[side], minlength=cells) for side in (routes.is_core, ~routes.is_core)
    )
    assert router.count == cells
    assert np.ptp(own) <= 2
    assert (halo <= 0.5 * own + 1).all() and (halo >= 0.45 * own).all()
    np.testing.assert_array_equal(routes.cell[routes.is_core], router.for_scoring(points).cell)


def test_a_halo_brings_most_rows_nearest_neighbour_into_their_cell(points):
    _, routes = training_routes("tree", points, 30, halo=0.5)
    nearest = (cdist(points, points) + np.diag(np.full(len(points), np.inf))).argmin(axis=1)
    trains = set(zip(routes.row, routes.cell, strict=True))
    pairs = zip(nearest[routes.row[routes.is_core]], routes.cell[routes.is_core], strict=True)
    assert np.mean([pair in trains for pair in pairs]) > 0.9


def test_voronoi_cells_are_the_nearest_centre(points):
    router, routes = training_routes("voronoi", points, 12)
    np.testing.assert_array_equal(routes.cell, cdist(points, router.centres).argmin(axis=1))


def test_overlapping_cells_are_the_balls_that_hold_a_row_or_else_the_nearest(points):
    router, routes = training_routes("overlap", points, 12)
    distances = cdist(points, router.centres, "sqeuclidean")
    expected = (distances < router.squared_radii) | (distances == distances.min(axis=1, keepdims=True))
    found = np.zeros_like(expected)
    found[routes.row, routes.cell] = True
    assert (
        np.count_nonzero(found != expected) <= router.count
    )  # the row that sets each radius may round either way
    assert found.sum(axis=1).mean() > 1.5


def test_random_chunks_partition_the_rows_and_resamples_repeat_them(points):
    _, chunks = training_routes("random", points, 6)
    np.testing.assert_array_equal(chunks.row, np.arange(len(points)))
    _, resamples = training_routes("bootstrap", points, 6)
    assert np.mean(np.bincount(resamples.row, minlength=len(points)) == 0) == pytest.approx(
        np.exp(-1), abs=0.03
    )
    for routes in (chunks, resamples):
        np.testing.assert_allclose(np.bincount(routes.cell), 1000, rtol=0.12)


def test_identical_rows_are_one_cell():
    assert fit_router("tree", np.ones((500, 3), np.float32), 10, 0.5, 0).count == 1


def test_sampled_leaves_are_disjoint_neighbourhoods(points):
    leaves = some_leaves(points, 100, 8, np.random.default_rng(0), Pool(2))
    assert len(leaves) == 8
    assert len(np.unique(np.concatenate(leaves))) == sum(map(len, leaves)) > 750
    assert np.mean([points[rows].var(axis=0).sum() for rows in leaves]) < points.var(axis=0).sum() / 3
