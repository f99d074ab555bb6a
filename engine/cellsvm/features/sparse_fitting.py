"""From a table with a sparse column to its roles and its vocabulary."""

import math
from collections.abc import Iterable

import numpy as np

from cellsvm.core.arrays import Flags, Ints
from cellsvm.errors import DataError
from cellsvm.features.columns import assign_roles
from cellsvm.features.sparse_input import refuse_bad_entries
from cellsvm.features.values import TableValues
from cellsvm.features.vocabulary import Vocabulary
from cellsvm.solvers.cpu.keys import Numbering
from cellsvm.table.names import listed
from cellsvm.table.sparse import INDEX, LABEL, QUERY, entries_of
from cellsvm.table.spelling import fold
from cellsvm_schema.config import POLYNOMIAL_KERNELS, UNSUPERVISED, Config
from cellsvm_schema.roles import Roles

DENSE_SHARE = 1 / 8  # of the cells; from here a dense matrix takes at most twice the room of sparse rows
NEED_DENSE = {"clustering", "feature_line"}
WIDEST_MADE_DENSE = 1000  # for those scenarios


def sparse_roles(raw: TableValues, source: int, roles: Roles, config: Config) -> Roles:
    """A LIBSVM file's label is the target unless told otherwise, and its qid is never a feature."""
    if roles.target is None and LABEL in raw.names and config.scenario not in UNSUPERVISED:
        roles = roles.model_copy(update={"target": LABEL})
    taken = {fold(name) for name in (roles.target, roles.weight, roles.group, roles.time) if name}
    unused = [name for name in (LABEL, QUERY) if name in raw.names and name not in taken]
    unused += [roles.time] if roles.time else []
    roles = roles.model_copy(update={"ignore": (*roles.ignore, *unused)})
    features = assign_roles(raw.names, roles, config).features
    if features != [source]:
        raise DataError(
            f"The sparse column {raw.names[source]!r} must be the only feature, but the features are "
            f"{listed([raw.names[at] for at in features])}. Move the others into it, or put them in ignore."
        )
    return roles


def fit_vocabulary(pieces: Iterable[TableValues], source: int, config: Config) -> tuple[Vocabulary, Flags]:
    """Also, for each feature, whether it is only ever 0 or 1."""
    seen, measured = _Keys(), _Keys()
    rows = filled = 0
    first_index, has_zero = None, False
    for raw in pieces:
        entries = entries_of(raw.columns[source])
        refuse_bad_entries(entries, raw.row_numbers)
        keys = entries.keys[entries.values != 0]
        seen.add(keys)
        measured.add(entries.keys[(entries.values != 0) & (entries.values != 1)])
        rows, filled, has_zero = rows + len(raw), filled + len(keys), has_zero or not entries.keys.all()
        if entries.numbering == INDEX:
            first_index = int(not (has_zero if raw.reading.zero_based is None else raw.reading.zero_based))
    keys = seen.rising()
    if not len(keys):
        raise DataError("There is no usable feature: every sparse row is empty. Add index:value pairs.")
    is_dense = _suits_dense(config, rows, len(keys), filled)
    held = len(keys) if is_dense else math.ceil(filled / rows)
    vocabulary = Vocabulary(keys - (first_index or 0), first_index, held, is_dense)
    return vocabulary, np.append(~np.isin(keys, measured.rising()), False)


def _suits_dense(config: Config, rows: int, width: int, filled: int) -> bool:
    is_full = filled >= DENSE_SHARE * rows * width
    if config.scenario in NEED_DENSE or config.feature_weights == "learned":
        if is_full or width <= WIDEST_MADE_DENSE:
            return True
        wanted = (
            f"scenario={config.scenario!r}" if config.scenario in NEED_DENSE else "feature_weights='learned'"
        )
        raise DataError(
            f"{wanted} needs dense rows, which it makes from up to {WIDEST_MADE_DENSE:,} sparse features, "
            f"but there are {width:,}. Reduce them first, for example with a truncated SVD."
        )
    return is_full and not callable(config.kernel) and config.kernel not in POLYNOMIAL_KERNELS


class _Keys:
    """A set that grows in time linear in what is added."""

    def __init__(self) -> None:
        self._pieces = [np.zeros(0, np.int64)]
        self._waiting = 0

    def add(self, keys: Ints) -> None:
        self._pieces.append(Numbering.of(keys)[0].keys)
        self._waiting += len(self._pieces[-1])
        if self._waiting > len(self._pieces[0]):
            self._merge()

    def rising(self) -> Ints:
        self._merge()
        return np.sort(self._pieces[0])

    def _merge(self) -> None:
        self._pieces, self._waiting = [Numbering.of(np.concatenate(self._pieces))[0].keys], 0
