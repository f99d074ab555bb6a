"""The one place that knows older formats. Each step rewrites a model's JSON, and any of its tensors."""

from typing import Any

import numpy as np

from cellsvm.core.arrays import Tensors
from cellsvm.core.record_file import SIZES

Json = dict[str, Any]


def _from_format_1(model: Json, tensors: Tensors) -> None:
    scorer = model["scorer"] = model.pop("expansion") | {"space": model.pop("space")}
    model["scenario"] = model["report"]["summary"]["scenario"]
    if scorer["kind"] == "kernels":
        scorer["cells"] = len(tensors[SIZES])
    elif scorer["kind"] == "clusters":  # the last one's end was left out
        tensors[scorer["starts"]] = np.append(tensors[scorer["starts"]], len(tensors[scorer["vectors"]]))


STEPS = [_from_format_1]


def migrate(model: Json, tensors: Tensors, version: int) -> None:
    for step in STEPS[version - 1 :]:
        step(model, tensors)
