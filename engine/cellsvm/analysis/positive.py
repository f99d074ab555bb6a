"""Which of two classes an alarm names."""

import numpy as np

from cellsvm.model import Model
from cellsvm.outputs.classes import ClassOutputs


def positive_class(model: Model) -> int:
    """The model's own; else the one that was rarer among its held-out rows; else the second."""
    outputs = model.outputs
    if not isinstance(outputs, ClassOutputs):
        return 1
    if outputs.threshold:
        return outputs.threshold.positive
    first, second = np.bincount(outputs.held_out.truth, outputs.held_out.copies, 2)
    return int(second <= first)
