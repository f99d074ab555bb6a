"""Fits the router that a configuration names."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellsvm.cells.centres import CentreRouter, place_centres
from cellsvm.cells.routes import ChunkRouter, cut_chunks
from cellsvm.cells.tree import TreeRouter, grow_tree
from cellsvm.core.arrays import Floats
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
