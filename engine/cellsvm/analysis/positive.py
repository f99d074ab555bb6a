"""Which of two classes an alarm names."""

from cellsvm.model import Model
from cellsvm.outputs.classes import ClassOutputs


def positive_class(model: Model) -> int:
    """An imported model has no held-out rows to tell the rarer class by, so there it is the second."""
    return model.outputs.positive if isinstance(model.outputs, ClassOutputs) else 1
