"""The two ways in which a new row is often unlike all training rows: it is later, or its id is unseen.

This finds the columns that tell, and picks the sampled rows that stand in for such rows in a rehearsal.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import ArrowTable, Doubles, Flags, Floats, Hashes, Ints
from cellsvm.core.hashing import hash_rows, hash_texts, uniform_draws
from cellsvm.features.categories import acts_as_codes
from cellsvm.features.choices import Sample
from cellsvm.features.codes import Categories, Dates, FeatureKind
from cellsvm.features.encoder import Encoder
from cellsvm.table import with_reading
from cellsvm.table.dates import DAY
from cellsvm.table.kinds import is_named_id
from cellsvm.table.names import Names
from cellsvm.table.spelling import fold
from cellsvm_schema.roles import Roles

HELD_BACK = 5  # one part in this many, of the rows by time and of the ids
FEWEST_HELD = 10  # rows, as a 90% interval needs
FEWEST_TIMES, FEWEST_IDS = 3, 20
STRAY_SHARE = 0.02
FEWEST_UNNAMED_IDS, UNNAMED_ID_SHARE = 100, 0.025  # the most rows that one of them may have
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])")
_PLANNED = re.compile(r"expir|matur|renew|deadline|(?<![a-z])(due|end|until|next)")
_LONGEST_CLOCK = 100 * 3600  # times of day are read as moments at the start of 1970
_SOMEONE = re.compile(
    r"(customer|client|user|patient|subject|participant|person|member|account|employee|student|household|"
    r"device|store|shop|buyer|seller|vendor|supplier|driver|clinic|hospital|school|company|branch)"
    r"[ _.-]?(id|no|nr|num|number|code|key|name)?"
)


@dataclass(frozen=True)
class Timeline:
    """The feature that holds time. The column's own value is origin + unit * feature."""

    column: str
    feature: int
    start: float
    end: float  # of the training rows
    origin: float
    unit: float
    are_dates: bool

    def ahead(self, features: Floats) -> Doubles:
        """How far past the training rows each row is; 0 for a row among them."""
        return np.maximum(features[:, self.feature].astype(np.float64) - self.end, 0)


@dataclass(frozen=True)
class Ids:
    column: str
    features: Ints  # that the column gives
    seen: Hashes  # of those features, for each id of the sample; rising

    def are_unseen(self, features: Floats) -> Flags:
        return _find(self.seen, features, self.features) < 0


@dataclass(frozen=True)
class Series:
    """Rows that share all their categories, such as one store's, and the numbers in the latest of them."""

    categories: Ints  # features
    keys: Hashes  # of those, rising
    numbers: Ints  # features
    latest: Floats  # [keys, numbers]

    @classmethod
    def of(cls, encoder: Encoder, features: Floats, timeline: Timeline) -> Self | None:
        is_category = encoder.kinds == FeatureKind.CATEGORY_NUMBER
        is_category |= (encoder.kinds == FeatureKind.STAND_IN) & encoder.is_indicator
        categories, numbers = np.flatnonzero(is_category), np.arange(encoder.numbers.width)
        numbers = numbers[
            ~np.isin(encoder.sources[numbers], encoder.sources[[*categories, timeline.feature]])
        ]
        order = np.lexsort((hash_rows(features), -features[:, timeline.feature]))
        keys, first = np.unique(hash_rows(features.take(categories, axis=1))[order], return_index=True)
        recur = len(numbers) and 2 * len(keys) <= len(features)
        return cls(categories, keys, numbers, features[np.ix_(order[first], numbers)]) if recur else None

    def as_last_seen(self, features: Floats) -> Floats:
        key, moved = _find(self.keys, features, self.categories), features.copy()
        moved[np.ix_(key >= 0, self.numbers)] = self.latest[key[key >= 0]]
        return moved


def _find(known: Hashes, features: Floats, columns: Ints) -> Ints:
    """Each row's position in `known`, or -1."""
    hashes = hash_rows(features.take(columns, axis=1))
    places = known.searchsorted(hashes)
    return np.where(known.take(places, mode="clip") == hashes, places, -1)


@dataclass(frozen=True)
class HeldBack:
    """The sample as it was read, so that a rehearsal's encoder too sees nothing of the rows held back."""

    table: ArrowTable
    roles: Roles
    timeline: Timeline | None
    ids: Ids | None
    is_later: Flags
    is_stranger: Flags  # its id was drawn to be held back
    is_unseen: Flags  # its id is in no row that is left to train on


def timeline_of(encoder: Encoder, features: Floats, column: str | None) -> Timeline | None:
    """Of `column`, or else of the latest dates that most rows have. `features` are the training rows'."""
    found = []
    for feature in np.unique(encoder.sources, return_index=True)[1].tolist():
        source = int(encoder.sources[feature])
        name, values = encoder.inputs[source].name, features[:, feature]
        code = next((code for code in encoder.codes if code.source == source), None)
        if isinstance(code, Dates) and (column == name if column else not _BIRTH.search(fold(name))):
            gaps = features[:, feature + len(code.is_indicator) - 1].mean() * code.flags_gaps
            if gaps < 0.5 and (column or not 0 <= code.origin < _LONGEST_CLOCK):
                found.append(Timeline(name, feature, *_period(values), code.origin, DAY, True))
        elif name == column and source in encoder.numbers.sources:
            move = float(encoder.numbers.shift[feature]), 1 / float(encoder.numbers.factor[feature])
            found.append(Timeline(name, feature, *_period(values), *move, False))
    return max(found, key=lambda each: (not _PLANNED.search(fold(each.column)), each.origin), default=None)


def _period(times: Floats) -> tuple[float, float]:
    """It ends before a stray time such as 2099-12-31, after which no row would ever be later."""
    low, high = np.quantile(times, [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest")
    return float(times.min()), float(times[times - high <= high - low].max())


def hold_back(encoder: Encoder, sample: Sample, features: Floats, roles: Roles, seed: int) -> HeldBack | None:
    """`features` are the sample's."""
    names = Names(encoder.layout)
    time_name, group = (
        name and encoder.layout[names.require(name, "a role")] for name in (roles.time, roles.group)
    )
    is_later = is_stranger = is_unseen = np.zeros(len(features), bool)
    if timeline := timeline_of(encoder, features, time_name):
        time = features[:, timeline.feature]
        distinct, counts = np.unique(time, return_counts=True)
        after = len(time) - np.cumsum(counts)
        is_later = time > distinct[np.where(after, np.abs(after - len(time) / HELD_BACK), np.inf).argmin()]
        is_later &= time <= timeline.end
        if len(distinct) < FEWEST_TIMES or not FEWEST_HELD <= is_later.sum() <= len(time) / 2:
            timeline, is_later = None, is_stranger
    source, keys = _repeating_ids(encoder, sample, features, group)
    if source is not None:
        every = np.unique(keys)
        drawn = every[np.argsort(uniform_draws(every, seed, "strangers"))[::HELD_BACK]]
        if FEWEST_HELD <= (is_drawn := np.isin(keys, drawn)).sum() <= len(keys) / 2:
            is_stranger, is_unseen = is_drawn, ~np.isin(keys, keys[~is_drawn & ~is_later])
    if not (timeline or is_stranger.any()):
        return None
    raws = [piece.raw for piece in sample.pieces]
    pieces = [pa.Table.from_arrays(raw.columns, raw.names) for raw in raws]
    table = with_reading(pa.concat_tables(pieces), raws[0].reading)
    ids = None
    if source is not None and is_stranger.any():
        ids = _seen(encoder, source, table.take(np.unique(keys, return_index=True)[1]))
    unused = [column.name for column in encoder.inputs if not column.used]
    roles = roles.model_copy(update={"ignore": (*roles.ignore, *unused)})
    return HeldBack(table, roles, timeline, ids, is_later, is_stranger, is_unseen)


def _is_measure(values: Floats, targets: Doubles) -> bool:
    """Whether neighbouring values have like levels of the target, so that a new one is no stranger."""
    _, member, sizes = np.unique(values, return_inverse=True, return_counts=True)
    levels = np.array([np.bincount(member, own) / sizes for own in np.nan_to_num(targets)])
    levels -= levels.mean(axis=1, keepdims=True)
    return bool(2 * (levels[:, 1:] * levels[:, :-1]).sum() > (levels**2).sum())


def _repeating_ids(
    encoder: Encoder, sample: Sample, features: Floats, group: str | None
) -> tuple[int | None, Hashes]:
    """The input with the most ids that recur, and each row's id.

    A name must say that they are ids, unless they are all rare and each has its own level of the target.
    """
    many = {
        code.source
        for code in encoder.codes
        if isinstance(code, Categories) and len(code.rows) >= FEWEST_UNNAMED_IDS
    }
    classes = None if encoder.classes is None else np.arange(len(encoder.classes))[:2]
    best: tuple[bool, bool, int] = (False, False, 0)
    found: tuple[int | None, Hashes] = None, np.zeros(0, np.uint64)
    for source, column in enumerate(encoder.inputs):
        is_group = column.name == group
        is_named = is_group or is_named_id(column.name) or bool(_SOMEONE.fullmatch(fold(column.name)))
        if not column.used or column.kind not in ("category", "number") or not (is_named or source in many):
            continue
        is_unnamed_number = not is_named and source in encoder.numbers.sources
        if is_unnamed_number and _is_measure(
            features[:, encoder.sources == source][:, 0], sample.targets(classes)
        ):
            continue
        texts = (encoder.input_values(piece.raw).categories(source) for piece in sample.pieces)
        keys = np.concatenate([hash_texts(categories)[codes] for categories, codes in texts])
        _, member, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        rank = is_group, is_named, len(sizes)
        if rank < best or len(sizes) < (HELD_BACK if is_group else FEWEST_IDS):
            continue
        is_lopsided = sizes.max() * FEWEST_IDS > 2 * len(keys) and not is_group
        if (is_lopsided and len(sizes) < FEWEST_UNNAMED_IDS) or 2 * np.count_nonzero(sizes == 1) > len(keys):
            continue
        are_rare = sizes.max() <= UNNAMED_ID_SHARE * len(keys)
        if is_named or (are_rare and acts_as_codes(member.astype(np.float64), sample.targets(classes))):
            best, found = rank, (source, keys)
    return found


def _seen(encoder: Encoder, source: int, one_of_each: pa.Table) -> Ids:
    """An id that was too rare to get a code of its own counts as unseen, as it shares the strangers' code."""
    own = np.flatnonzero(encoder.sources == source)
    features = encoder.encode_any(one_of_each)[0].take(own, axis=1)
    codes = [code for code in encoder.codes if code.source == source and isinstance(code, Categories)]
    if stranger := [code.features[-1] for code in codes if code.role != FeatureKind.MEASURE]:
        is_code = np.isin(encoder.kinds[own], (FeatureKind.STAND_IN, FeatureKind.CATEGORY_NUMBER))
        features = features[(features[:, is_code] != np.concatenate(stranger)).any(axis=1)]
    return Ids(encoder.inputs[source].name, own, np.unique(hash_rows(features)))
