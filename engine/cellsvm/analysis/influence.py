"""The training rows behind a score.

In a kernel expansion a row's pull is its coefficient times its kernel value. Feature lines and
clusterings score by distance, so they name the nearest rows of the class or cluster. Linear and
imported models keep no training rows, and name none.
"""

from itertools import combinations

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.core.sparse_rows import Features
from cellsvm.model import Model
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm_schema.analysis import Influence


def influential_rows(
    model: Model, row: Features, scores: Doubles, column: int, count: int
) -> list[Influence]:
    """`row` is encoded, `scores` are the machine's for it, and `column` is the explained one."""
    if len(nearest := model.scorer.nearest(row, column)):
        return [Influence(row=number + 1) for number in nearest[:count]]
    output, sign = _deciding_output(model.outputs, scores, column)
    numbers, pulls = model.scorer.pulls(row, output)
    numbers, owner = np.unique(numbers, return_inverse=True)
    pulls = np.asarray(np.bincount(owner, pulls, len(numbers)), np.float64)
    sizes = np.abs(pulls)
    strongest = np.argpartition(-sizes, count)[:count] if count < len(sizes) else np.arange(len(sizes))
    total = sizes.sum()
    return [
        Influence(row=numbers[k] + 1, share=sign * pulls[k] / total)
        for k in strongest[np.lexsort((strongest, -sizes[strongest]))]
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
