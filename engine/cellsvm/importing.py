"""A model from a file that somebody else made. Nothing in it is trusted."""

from pathlib import Path

from cellsvm.errors import LimitError, ModelFileError
from cellsvm.foreign import read_foreign_model
from cellsvm.kernel import KernelFunction
from cellsvm.machine import free_memory
from cellsvm.model import Model
from cellsvm.model_file import read_model_file
from cellsvm.soundness import check_model


def import_model(content: bytes) -> Model:
    """Raises ModelFileError unless the bytes are a model that is safe to predict with."""
    model = read_foreign_model(content) or read_model_file(Model, content)
    check_model(model)
    if model.report.summary.kernel == "callable":
        raise ModelFileError("The model's kernel is a Python function, so only the library can use it.")
    if model.nbytes > free_memory():
        raise LimitError(f"The model needs {model.nbytes:,} bytes of memory, which is more than is free.")
    return model


def open_model(path: Path, kernel: KernelFunction | None = None) -> Model:
    """From a local file in any of the formats."""
    content = path.read_bytes()
    return read_foreign_model(content) or Model.from_bytes(content, kernel)
