"""Opens the pickles of release 0.1.0, which name the engine's inner classes as they were then.

None of those is looked up. Their fields are written as a model file of format 1, which is then
read like any other, so the engine is free to change.
"""

import json
import pickle
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.numpy
from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap as unpacked

from cellsvm import estimators
from cellsvm.core.arrays import Tensors
from cellsvm.core.kernel import KernelFunction
from cellsvm.core.lazy_records import LazyRecords
from cellsvm.core.record_file import head_chunks
from cellsvm.model import Model

# What release 0.1.0 derived from the fields and kept beside them, apart from private names.
DERIVED = {
    "Model": {"classes", "levels", "nbytes", "work_per_row", "is_in_memory"},
    "Categories": {"features"},
    "Link": {"has_shifts"},
    "ClassOutputs": {"held_class_scores"},
}


def from_pickle(path: str | Path) -> Any:
    """What `pickle` or `joblib` wrote to the file. Like any unpickling, it runs the file's code."""
    with Path(path).open("rb") as file, unpacked(file, str(path)) as (stream, _):
        return _Unpickler(str(path), stream, ensure_native_byte_order=True).load()


class _Record:
    """Stands in for any class that a model was made of."""


class _Unpickler(NumpyUnpickler):  # type: ignore[misc]
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("cellsvm.estimators."):
            return getattr(estimators, name)
        if module.startswith("cellsvm.") and name != "Model":
            return type(name, (_Record,), {})
        return super().find_class(module, name)

    def load_build(self) -> None:
        """Gives an object its state. Whatever holds a model has it already, so it is filled in place."""
        if isinstance(model := self.stack[-2], Model):
            vars(model).update(vars(_migrated(self.stack.pop())))
        else:
            super().load_build()

    dispatch: ClassVar = NumpyUnpickler.dispatch | {pickle.BUILD[0]: load_build}


def _migrated(state: dict[str, Any]) -> Model:
    functions: list[KernelFunction] = []
    model, scorer = _fields("Model", state), state["expansion"]
    model["expansion"] = _fields(type(scorer).__name__, vars(scorer))
    cells = [
        safetensors.numpy.save(_tensors(cell, functions)) for cell in model["expansion"].pop("cells", [])
    ]
    head = head_chunks(_tensors(model, functions), LazyRecords.of_packed(object, cells), version=1)
    return Model.from_bytes(b"".join([*head, *cells]), next(iter(functions), None))


def _fields(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    derived = DERIVED.get(kind, set())
    return {name: value for name, value in state.items() if not name.startswith("_") and name not in derived}


def _tensors(record: object, functions: list[KernelFunction]) -> Tensors:
    """As format 1 has a record. A kernel that is a function goes to `functions`."""
    tensors: Tensors = {}

    def as_json(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            tensors[name := f"t{len(tensors)}"] = np.ascontiguousarray(value)
            return name
        if isinstance(value, np.generic):
            return value.item()
        fields = _fields(type(value).__name__, vars(value))
        if function := fields.pop("function", None):
            functions.append(function)
        return fields

    text = json.dumps(record, default=as_json)
    return tensors | {"record": np.frombuffer(text.encode(), np.uint8)}
