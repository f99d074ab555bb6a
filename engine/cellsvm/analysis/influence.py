"""The training rows behind a score.

In a kernel expansion a row's pull is its coefficient times its kernel value. Feature lines and
clusterings score by distance, so they name the nearest rows of the class or cluster. Linear and
imported models keep no training rows, and name none.
"""

from itertools import chain, combinations

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import Features
from cellsvm.model import Model, Outputs
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.scorers.expansion import Expansion
from cellsvm.scorers.flat_machine import FlatMachine
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm_schema.analysis import Influence

ONE = np.ones((1, 1), np.float32)


def influential_rows(
    model: Model, point: Features, scores: Doubles, column: int, count: int
) -> list[Influence]:
    """`point` is one encoded row, `scores` are the machine's for it, and `column` is the explained one."""
    scorer, point = model.expansion, model.space.place(point)
    if not isinstance(scorer, Expansion | FlatMachine):
        own = slice(*np.append(scorer.starts, len(scorer.vectors))[column : column + 2])
        nearest = np.argsort(np.linalg.norm(scorer.vectors[own] - point, axis=1), kind="stable")[:count]
        return [Influence(row=number + 1) for number in scorer.numbers[own][nearest]]
    output, sign = _deciding_output(model.outputs, scores, column)
    numbers, pulls = (
        scorer.pulls(point, output) if isinstance(scorer, FlatMachine) else _pulls(scorer, point, output)
    )
    sizes = np.abs(pulls)
    total = sizes.sum()
    return [
        Influence(row=numbers[k] + 1, share=sign * pulls[k] / total)
        for k in np.argsort(-sizes, kind="stable")[:count]
        if sizes[k]
    ]


def _deciding_output(outputs: Outputs, scores: Doubles, column: int) -> tuple[int, int]:
    """The machine's output that the explained score follows, and 1 or -1 for whether it rises with it."""
    if isinstance(outputs, NumberOutputs):
        return int(np.argsort(scores, kind="stable")[column]), 1
    if not isinstance(outputs, ClassOutputs):
        return 0, 1
    if outputs.problem.classes == 2:
        return outputs.point, 1 if column else -1
    if not outputs.problem.pairs:
        return column, 1
    pairs = enumerate(combinations(range(outputs.problem.classes), 2))
    own = [(output, 1 if column == pair[1] else -1) for output, pair in pairs if column in pair]
    return min(own, key=lambda contest: contest[1] * scores[contest[0]])


def _pulls(expansion: Expansion, point: Floats, output: int) -> tuple[Ints, Doubles]:
    """The numbers of some training rows, and what each adds to one output at one point."""
    cells = expansion.router.for_scoring(point).cell if len(expansion.cells) > 1 else [0]
    voters = chain(
        [(expansion.shared, 1.0)] if expansion.shared else [],
        ((expansion.cells[cell], 1 / len(cells)) for cell in cells),
    )
    backend, numbers, pulls = CpuBackend(Pool(1)), [np.zeros(0, np.int64)], [np.zeros(0)]
    centre = backend.load(point)
    for support, vote in voters:
        for term in support.terms:
            for coefficients in term.coefficients[term.outputs == output]:
                nearness = backend.evaluate(support.vectors[term.rows], centre, term.kernel, ONE)[0]
                numbers.append(support.numbers[term.rows])
                pulls.append(vote * coefficients * nearness)
    distinct, row = np.unique(np.concatenate(numbers), return_inverse=True)
    return distinct, np.bincount(row, np.concatenate(pulls), len(distinct)).astype(np.float64)
