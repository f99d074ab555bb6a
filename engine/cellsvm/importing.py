"""A model from a file that somebody else made. Nothing in it is trusted."""

from cellsvm.errors import LimitError, ModelFileError
from cellsvm.machine import free_memory
from cellsvm.model import Model
from cellsvm.model_file import read_model_file
from cellsvm.soundness import check_model


def import_model(content: bytes) -> Model:
    """Raises ModelFileError unless the bytes are a model that is safe to predict with."""
    model = read_model_file(Model, content)
    check_model(model)
    if model.report.summary.kernel == "callable":
        raise ModelFileError("The model's kernel is a Python function, so only the library can use it.")
    if model.nbytes > free_memory():
        raise LimitError(f"The model needs {model.nbytes:,} bytes of memory, which is more than is free.")
    return model
