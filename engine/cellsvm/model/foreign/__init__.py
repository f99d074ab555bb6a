"""The model files of LIBSVM and SVMlight, as models of our own that decide exactly as they do."""

import codecs
import re

from cellsvm.errors import DataError, ModelFileError
from cellsvm.model import Model
from cellsvm.model.foreign.libsvm import read_libsvm_model
from cellsvm.model.foreign.svmlight import read_svmlight_model

_LIBSVM = re.compile(rb"\s{0,100}svm_type\s")
_SVMLIGHT = re.compile(rb"SVM-light Version|[^\n]{0,200}\n *-?\d+ *# kernel type")
_LIBLINEAR = re.compile(rb"\s{0,100}solver_type\s")


def read_foreign_model(content: bytes) -> Model | None:
    """None unless the file starts as one of theirs does."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if _LIBLINEAR.match(content):
        raise ModelFileError("This is a LIBLINEAR model, which is not read. Train with kernel='linear'.")
    for start, name, read in (
        (_LIBSVM, "LIBSVM", read_libsvm_model),
        (_SVMLIGHT, "SVMlight", read_svmlight_model),
    ):
        if start.match(content):
            try:
                return read(b"\n".join([*content.splitlines(), b""]))
            except DataError as error:
                raise ModelFileError(f"This {name} model cannot be imported. {error}") from None
    return None
