"""Fits the router that a configuration names."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellsvm.cells.centres import CentreRouter, place_centres
from cellsvm.cells.routes import ChunkRouter, cut_chunks
from cellsvm.cells.tree import TreeRouter, grow_tree
from cellsvm.core.arrays import Floats
from cellsvm.core.checks import finite, require, shaped
from cellsvm.core.control import Control
from cellsvm.core.sparse_rows import sketch

Router = Annotated[TreeRouter | CentreRouter | ChunkRouter, Field(discriminator="kind")]
Method = Literal["none", "tree", "voronoi", "overlap", "random", "bootstrap"]


def fit_router(
    method: Method, sample: Floats, cells: int, halo: float, seed: int, control: Control | None = None
) -> Router:
    rng, sample = np.random.default_rng(seed), sketch(sample)
    match method:
        case "none" | "tree":
            return grow_tree(sample, cells, halo, rng, control)
        case "voronoi" | "overlap":
            return place_centres(sample, cells, method, rng, control)
        case "random" | "bootstrap":
            return cut_chunks(cells, method, seed)


def check_router(router: Router, features: int) -> None:
    if isinstance(router, CentreRouter):
        finite("router", router.centres, None, features)
        finite("router", router.squared_radii, len(router.centres))
    elif isinstance(router, TreeRouter):
        finite("router", router.directions, None, features)
        finite("router", router.thresholds, splits := len(router.directions))
        shaped("router", router.reaches, splits, 2)
        shaped("router", router.children, splits, 2)
        # Each cell and each split but the first is one split's child, and every path leads down.
        children = np.sort(router.children, axis=None)
        require(not splits or np.array_equal(children, np.r_[-splits - 1 : 0, 1:splits]), "router")
        require(((router.children < 0) | (router.children > np.arange(splits)[:, None])).all(), "router")
