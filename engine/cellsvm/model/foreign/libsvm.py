"""LIBSVM's model file: lines of a name and its values, then SV and a line for each support vector."""

import re
from functools import partial

import numpy as np

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm.model.foreign.building import Vectors, build_model, degree_in, numbers_in, whole_numbers_in
from cellsvm.outputs.conformal import Ranking
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.thresholds import NormalScores
from cellsvm.outputs.unsupervised import NoveltyOutputs
from cellsvm.outputs.votes import VoteOutputs
from cellsvm.problems.problem import Problem
from cellsvm.scorers.flat_machine import PLAIN_PRODUCT
from cellsvm.table.spelling import shown

MOST_CLASSES = 256
TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNELS = ("linear", "polynomial", "rbf", "sigmoid")
NAMES = {
    "svm_type",
    "kernel_type",
    "degree",
    "gamma",
    "coef0",
    "nr_class",
    "total_sv",
    "rho",
    "label",
    "nr_sv",
}
NAMES |= {"probA", "probB", "prob_density_marks"}
LAPLACE_POINTS = 9999  # that stand for the distribution of a regression's misses
_VECTORS_FOLLOW = re.compile(rb"\nSV[ \t\r]*\n")


class _Header(dict[str, list[bytes]]):
    def __init__(self, text: bytes) -> None:
        for line in re.finditer(rb"(\S+)([^\n]*)", text):
            name = line[1].decode(errors="replace")
            if name not in NAMES or name in self:
                raise DataError(
                    f"Its header has {'a second' if name in self else 'an unknown'} line {shown(name)}."
                )
            self[name] = line[2].split(maxsplit=MOST_CLASSES**2)

    def __missing__(self, name: str) -> list[bytes]:
        raise DataError(f"Its header has no line {name!r}.")

    def choice(self, name: str, offered: tuple[str, ...]) -> str:
        word = b" ".join(self[name]).decode(errors="replace")
        if word not in offered:
            raise DataError(f"Its {name} is {shown(word)}, and only {', '.join(offered)} can be served.")
        return word

    def numbers(self, name: str, count: int) -> Doubles:
        return numbers_in(self[name], name, count)

    def number(self, name: str) -> float:
        return float(self.numbers(name, 1)[0])

    def kernel(self) -> Kernel:
        match self.choice("kernel_type", KERNELS):
            case "linear":
                return PLAIN_PRODUCT
            case "rbf":
                return Kernel("gaussian", self.number("gamma"))
            case "sigmoid":
                return Kernel("sigmoid", self.number("gamma"), coef0=self.number("coef0"))
        return Kernel(
            "polynomial", self.number("gamma"), None, degree_in(self["degree"]), self.number("coef0")
        )


def read_libsvm_model(content: bytes) -> Model:
    if not (line := _VECTORS_FOLLOW.search(content)):
        raise DataError("It has no line SV, so it has no support vectors. It may be cut short.")
    header = _Header(content[: line.start()])
    kind, kernel = header.choice("svm_type", TYPES), header.kernel()
    count = int(whole_numbers_in(header["total_sv"], "total_sv", 1)[0])
    most = MOST_CLASSES if kind.endswith("svc") else 2
    classes = int(whole_numbers_in(header["nr_class"], "nr_class", 1, 2, most)[0])
    pairs = classes * (classes - 1) // 2
    rho, vectors = header.numbers("rho", pairs), Vectors.read(content, line.end(), count, classes - 1)
    build = partial(build_model, f"LIBSVM {kind}")
    if kind.endswith("svc"):
        labels = whole_numbers_in(header["label"], "label", classes, least=-(2**31))
        sizes = whole_numbers_in(header["nr_sv"], "nr_sv", classes)
        if len(set(labels)) < classes or sizes.sum() != count:
            raise DataError("Its labels must all differ, and nr_sv must add up to total_sv.")
        sigmoids = None
        if "probA" in header or "probB" in header:
            sigmoids = np.array([header.numbers(name, pairs) for name in ("probA", "probB")])
        outputs = VoteOutputs(labels.argsort().argsort(), sigmoids)
        by_pair = _by_pair(vectors.coefficients, sizes)
        return build("classification", kernel, vectors.entries, by_pair, -rho, outputs, labels.tolist())
    machine = kernel, vectors.entries, SparseRows.of(vectors.coefficients)
    if kind == "one_class":
        nobody = NormalScores(np.zeros(0), np.zeros(0, np.int64))
        # LIBSVM calls a row at exactly rho novel.
        novelty = NoveltyOutputs(float(np.nextafter(rho[0], np.inf)), nobody, np.zeros(0), None)
        unused = ("Its prob_density_marks are not used: one-class models give scores.",)
        return build(
            "one_class", *machine, np.zeros(1), novelty, None, unused * ("prob_density_marks" in header)
        )
    misses = _laplace(abs(header.number("probA"))) if "probA" in header else None
    return build("regression", *machine, -rho, NumberOutputs(Problem("epsilon"), misses=misses))


def _by_pair(coefficients: Doubles, sizes: Ints) -> SparseRows:
    """A vector's line has a coefficient for each other class, in order."""
    rows, classes = SparseRows.of(coefficients), len(sizes)
    own = np.repeat(np.arange(classes), sizes)[rows.owners]
    other = rows.columns + (rows.columns >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    pair = first * (2 * classes - first - 3) // 2 + second - 1
    return SparseRows(rows.starts, pair, rows.values, classes * (classes - 1) // 2)


def _laplace(scale: float) -> Ranking:
    """The sizes of misses under the Laplace distribution that LIBSVM fitted to them."""
    return Ranking.of(-scale * np.log1p(-np.arange(1, LAPLACE_POINTS + 1) / (LAPLACE_POINTS + 1)))
