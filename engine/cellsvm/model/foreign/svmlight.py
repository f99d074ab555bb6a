"""SVMlight's model file: a version, ten lines of one value each, and a line for each support vector.

It does not say whether it was trained to classify, regress or rank. It is imported as a classifier of
-1 and 1, whose score for 1 is the value that svm_classify writes.
"""

import numpy as np

from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm.model.foreign.building import Vectors, build_model, degree_in, numbers_in, whole_numbers_in
from cellsvm.outputs.votes import VoteOutputs
from cellsvm.scorers.flat_machine import PLAIN_PRODUCT

NAMES = (
    "kernel type",
    "-d",
    "-g",
    "-s",
    "-r",
    "-u",
    "highest index",
    "documents",
    "vectors plus 1",
    "threshold",
)


def read_svmlight_model(content: bytes) -> Model:
    _, *lines, rest = content.split(b"\n", len(NAMES) + 1)
    if len(lines) < len(NAMES):
        raise DataError(f"Its header has {len(lines) + 1} lines, not {len(NAMES) + 1}. It may be cut short.")
    header = {
        name: line.partition(b"#")[0].split(maxsplit=2) for name, line in zip(NAMES, lines, strict=True)
    }
    if b"#" in lines[-1] and b"threshold" not in lines[-1]:
        raise DataError("Its eleventh line is not the threshold b, so it is from a variant that is not read.")

    def number(name: str) -> float:
        return float(numbers_in(header[name], name, 1)[0])

    match number("kernel type"):
        case 0:
            kernel = PLAIN_PRODUCT
        case 1:
            kernel = Kernel("polynomial", number("-s"), None, degree_in(header["-d"]), number("-r"))
        case 2:
            kernel = Kernel("gaussian", number("-g"))
        case 3:
            kernel = Kernel("sigmoid", number("-s"), coef0=number("-r"))
        case other:
            raise DataError(
                f"Its kernel type is {other:g}, and only the built-in ones, 0 to 3, can be served."
            )
    stated = whole_numbers_in(header["vectors plus 1"], "number of support vectors plus 1", 1, least=1)
    count = int(stated[0]) - 1
    vectors = Vectors.read(content, len(content) - len(rest), count, 1)
    machine = kernel, vectors.entries, SparseRows.of(vectors.coefficients), np.array([-number("threshold")])
    return build_model("SVMlight", "classification", *machine, VoteOutputs(np.array([1, 0]), None), [1, -1])
