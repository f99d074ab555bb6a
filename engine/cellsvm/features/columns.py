"""Which column of the training table has which role."""

from collections.abc import Sequence
from dataclasses import dataclass

from cellsvm.errors import DataError
from cellsvm.table.names import Names, listed
from cellsvm.table.spelling import shown
from cellsvm_schema.config import TUNED, UNSUPERVISED, Config
from cellsvm_schema.roles import Roles


@dataclass(frozen=True)
class Columns:
    """Positions in the table."""

    features: list[int]
    target: int | None = None
    weight: int | None = None
    group: int | None = None
    time: int | None = None


def assign_roles(layout: Sequence[str], roles: Roles, config: Config) -> Columns:
    _check_roles(layout, roles, config)
    names = Names(layout)
    named = {role: name for role, name in roles if isinstance(name, str)}
    found = {role: names.require(name, f"given as {role}") for role, name in named.items()}
    ignored = {names.require(name, "given in ignore") for name in roles.ignore}
    target = found.get("target")
    if target is not None and (target in ignored or list(found.values()).count(target) > 1):
        raise DataError(f"Column {shown(layout[target])} is the target, so it can have no other role.")
    taken = ignored | set(found.values())
    if "time" in found and found["time"] not in ignored and config.scenario in {"auto", *TUNED}:
        # A forecast needs to know the time, and in a panel, such as store by week, the store too.
        taken.remove(found["time"])
        if "group" in found and found["group"] not in ignored:
            taken.discard(found.pop("group"))
    features = [position for position in range(len(layout)) if position not in taken]
    if not features:
        raise DataError(
            f"There is no usable feature: every column ({listed(layout)}) has a role or is ignored. "
            "Add a column to learn from, or set delimiter if the file's columns were not split."
        )
    return Columns(features, **found)


def _check_roles(layout: Sequence[str], roles: Roles, config: Config) -> None:
    if config.scenario in UNSUPERVISED and roles.target is not None:
        raise DataError(
            f"Scenario {config.scenario!r} has no target, but target is {shown(roles.target)}. "
            "Move that column to ignore."
        )
    if config.scenario not in UNSUPERVISED and roles.target is None:
        raise DataError(f"No target was given. Set target to the column to predict: one of {listed(layout)}.")
    if config.fold_kind == "grouped" and roles.group is None:
        raise DataError("fold_kind='grouped' needs a group column. Set group, or choose another fold_kind.")
    if roles.time is not None and config.fold_kind not in ("auto", "time"):
        raise DataError(
            f"time is {shown(roles.time)}, but fold_kind={config.fold_kind!r} takes no account of time. "
            "Set fold_kind to 'time' or 'auto', or remove time."
        )
