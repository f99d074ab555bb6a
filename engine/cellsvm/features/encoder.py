"""The fitted, stored road from a table's columns to finite float32 features. Scaling comes later."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles, Flags, Floats, Hashes, Ints
from cellsvm.core.hashing import hash_rows, hash_texts, mix, uniform_draws
from cellsvm.core.rows import Rows
from cellsvm.core.sparse_rows import Features
from cellsvm.errors import DataError
from cellsvm.features.batches import Piece, values_of
from cellsvm.features.codes import Amounts, Categories, Code, Dates, FeatureKind, TextScores, text_fold
from cellsvm.features.histograms import Histogram
from cellsvm.features.matching import Matcher
from cellsvm.features.numbers import Numbers
from cellsvm.features.outcomes import GAPS_AMONG_LABELS, Clock, Outcomes, read_group, read_truth
from cellsvm.features.plain_rows import PlainRows, records_in
from cellsvm.features.region import Region, fit_region
from cellsvm.features.row_warnings import RowWarning
from cellsvm.features.values import RawValues, TableValues
from cellsvm.features.vocabulary import Vocabulary, hash_sparse
from cellsvm.table import as_table, read_table, reading_of
from cellsvm.table.columns import NO_ROWS, texts_in
from cellsvm.table.files import FileLike, read_in_pieces
from cellsvm.table.frames import InPieces
from cellsvm.table.limits import NO_LIMITS, ReadLimits
from cellsvm.table.names import Names, listed
from cellsvm.table.sparse import LABEL, entries_of, sparse_position
from cellsvm_schema.reading import InputColumn, Reading, ReadOptions

MEAN_FOLDS = 10


def mean_fold(group: Hashes) -> Ints:
    """The fold whose targets a row's target means must not have seen."""
    return (mix(group) % np.uint64(MEAN_FOLDS)).astype(np.int64)


@dataclass(frozen=True)
class Reserve:
    """The groups whose targets nothing may learn from, since a guarantee will rest on them."""

    seed: int
    share: float

    def holds(self, group: Hashes) -> Flags:
        return uniform_draws(group, self.seed, "reserve") < self.share


@dataclass(frozen=True)
class Encoder:
    inputs: list[InputColumn]  # every feature column in the table's order, unused ones too
    sources: Ints  # for each feature, its position in `inputs`
    is_indicator: Flags  # for each feature, whether it is only ever 0 or 1
    numbers: Numbers  # the first features
    codes: list[Code]  # the rest, with the categories' numbers last
    layout: list[str]  # every column of the training table; the positions below are in it
    outcomes: Outcomes
    group: int | None
    clock: Clock | None
    region: Region | None = None
    vocabulary: Vocabulary | None = None  # for a sparse column, which is then the only input
    reading: Reading | None = None  # of the training file
    histograms: list[Histogram | None] = field(default_factory=list)  # of each input that is used
    reserve: Reserve | None = None

    @classmethod
    def of_sparse(
        cls,
        vocabulary: Vocabulary,
        is_indicator: Flags,
        layout: list[str],
        source: int,
        outcomes: Outcomes,
        group: int | None = None,
        clock: Clock | None = None,
    ) -> "Encoder":
        none, sources = np.zeros(0), np.zeros(vocabulary.width, np.int64)
        inputs, numbers = [vocabulary.described(layout[source])], Numbers([], none, none, none, sources[:0])
        return cls(
            inputs, sources, is_indicator, numbers, [], layout, outcomes, group, clock, None, vocabulary
        )

    @property
    def target(self) -> str | None:
        return None if self.outcomes.target is None else self.layout[self.outcomes.target]

    @property
    def values_per_row(self) -> int:
        """About how many numbers an encoded row holds."""
        return self.vocabulary.values_per_row if self.vocabulary else len(self.sources)

    @cached_property
    def kinds(self) -> Ints:
        """Each feature's FeatureKind."""
        kinds, numbers = np.full(len(self.sources), FeatureKind.MEASURE, np.int64), self.numbers
        kinds[len(numbers.sources) : numbers.width] = FeatureKind.GAP_FLAG
        for code, span in self._spans:
            if isinstance(code, Categories):
                kinds[span] = code.role
            else:
                kinds[span][code.is_indicator] = FeatureKind.GAP_FLAG
        return kinds

    @property
    def text_scores(self) -> list[tuple[TextScores, slice]]:
        return [(code, span) for code, span in self._spans if isinstance(code, TextScores)]

    def for_prediction(self) -> "Encoder":
        """Without the large part of what only `training_rows` needs."""
        if all(code.fold_weights is None for code, _ in self.text_scores):
            return self
        codes = [
            replace(code, fold_weights=None) if isinstance(code, TextScores) else code for code in self.codes
        ]
        return replace(self, codes=codes)

    @property
    def spatial_width(self) -> int:
        """How many features come before the categories' numbers, and so suit a distance or a product."""
        return int(np.count_nonzero(self.kinds != FeatureKind.CATEGORY_NUMBER))

    @property
    def classes(self) -> list[int | str] | None:
        return None if self.outcomes.labels is None else self.outcomes.labels.classes

    def read(self, source: FileLike, options: ReadOptions, limits: ReadLimits = NO_LIMITS) -> pa.Table:
        """A file of rows for this model. What a few rows cannot show is taken from the training file."""
        return read_table(source, options, limits=limits, expected=self._matcher.names, trained=self.reading)

    def read_in_pieces(
        self, source: FileLike, options: ReadOptions, limits: ReadLimits = NO_LIMITS
    ) -> AbstractContextManager[InPieces]:
        return read_in_pieces(source, options, limits, self._matcher.names, self.reading)

    def features(self, data: Any) -> Features:
        """[rows, features] from a table, a frame, an array, or a list of dicts or lists."""
        return self.encode(data, seeks_far=False)[0]

    def encode(
        self, data: Any, first_row: int = 0, seeks_far: bool = True
    ) -> tuple[Features, list[RowWarning]]:
        """The features, and what is unlike the training data. Errors count rows on from `first_row`."""
        if self.vocabulary:
            return self.vocabulary.features(data, first_row), []
        features, warnings = self._encode_plain(data, first_row) or self.encode_any(data, first_row)
        if seeks_far and self.region and len(far := self.region.far_rows(features)):
            for feature, rows in self.region.causes(features, far):
                column = None if feature is None else self.inputs[self.sources[feature]].name
                warnings.append(RowWarning("far_from_training_data", column, rows))
        if seeks_far and len(empty := self._empty_rows(data, features)):
            warnings.append(RowWarning("empty_row", None, empty))
        return features, warnings

    def _empty_rows(self, data: Any, features: Floats) -> Ints:
        """Those with a gap in every column that is used. A row of typical values has the same features."""
        if len(features) == 1 and features.tobytes() != self._blank.tobytes():
            return NO_ROWS
        rows, found = np.flatnonzero((features == self._blank).all(axis=1)), [NO_ROWS]
        for raw in self._matcher.open(data, 0) if len(rows) else ():
            start = raw.row_numbers[0]
            own = rows[(start <= rows) & (rows < start + len(raw))] - start
            for source in np.unique(self.sources).tolist():
                if len(own):
                    categories, codes = raw.categories(source)
                    own = own[np.array([not key for key in categories])[codes[own]]]
            found.append(own + start)
        return np.concatenate(found)

    @cached_property
    def _blank(self) -> Floats:
        return self.encode_any([[None] * len(self.inputs)])[0]

    def encode_any(self, data: Any, first_row: int = 0) -> tuple[Floats, list[RowWarning]]:
        """The general road: the features, and the unseen categories."""
        blocks, unseen = [], defaultdict(list)
        for raw in self._matcher.open(data, first_row):
            blocks.append(np.empty((len(raw), len(self.sources)), np.float32))
            for source, rows in self._encode(raw, blocks[-1]).items():
                unseen[source].append(rows + (raw.row_numbers[0] - first_row))
        warnings = self._warnings_of({source: np.concatenate(rows) for source, rows in unseen.items()})
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks), warnings

    def texts_of(self, data: Any, source: int) -> list[str]:
        """Each row's folded text in one input."""
        columns = (raw.categories(source) for raw in self._matcher.open(data, 0))
        return [texts[code] for texts, codes in columns for code in codes.tolist()]

    def targets(self, table: pa.Table) -> tuple[Doubles, list[str]]:
        """Each row's class position or number, NaN where it has none; and the labels that training lacked."""
        if self.target is None:
            raise DataError("The model has no target, so there is nothing to score it against.")
        table = as_table(table)
        names, reading = table.column_names, reading_of(table)
        is_libsvm = sparse_position(table) is not None and self.target not in names
        source = Names(names).require(LABEL if is_libsvm else self.target, "which is the model's target")
        if not reading.header and len(names) == len(self.inputs):
            raise DataError(f"The rows hold only the model's {len(names)} inputs. Add the target column.")
        return read_truth(TableValues.of(table), source, self.outcomes.labels)

    def refuse_other_labels(self, table: pa.Table) -> None:
        """For more rows of the training table. Several labels, none of them known, are other names."""
        if (labels := self.outcomes.labels) and self.target:
            texts = [text for text in texts_in(table[self.target]).distinct if text not in GAPS_AMONG_LABELS]
            if len(texts) > 1 and all(labels.position(text) is None for text in texts):
                raise DataError(
                    f"In the new rows, {self.target!r} holds {listed(texts)}, but the model's classes are "
                    f"{listed(labels.classes)}. Use those names, or add a row of a known class."
                )

    def training_rows(self, table: pa.Table, first_row: int) -> Rows:
        """The usable rows of a batch of the training table, which starts at row `first_row`."""
        return self.rows_of([Piece.usable_in(raw, self.outcomes) for raw in values_of(table, first_row)])

    def rows_of(self, pieces: Sequence[Piece]) -> Rows:
        features, identities, groups = (self._sparse_rows if self.vocabulary else self._dense_rows)(pieces)
        number, clock = np.concatenate([piece.raw.row_numbers for piece in pieces]), self.clock
        time = np.concatenate([clock.read(piece.raw) for piece in pieces]) if clock else number.astype(float)
        return Rows(
            number=number,
            features=features,
            target=np.concatenate([piece.target for piece in pieces]),
            weight=np.concatenate([piece.weight for piece in pieces]),
            identity=np.concatenate(identities),
            group=np.concatenate(groups),
            time=time,
        )

    def groups_in(self, raw: TableValues) -> Hashes:
        out = np.empty((len(raw), len(self.sources)), np.float32)
        return self._encode_for_training(raw, out, scores_text=False)[1]

    def _dense_rows(self, pieces: Sequence[Piece]) -> tuple[Features, list[Hashes], list[Hashes]]:
        bounds = [0, *accumulate(len(piece.raw) for piece in pieces)]
        features = np.empty((bounds[-1], len(self.sources)), np.float32)
        identities, groups = [], []
        for piece, (start, stop) in zip(pieces, pairwise(bounds), strict=True):
            identity, group = self._encode_for_training(piece.raw, features[start:stop])
            identities.append(identity)
            groups.append(group)
        return features, identities, groups

    def _sparse_rows(self, pieces: Sequence[Piece]) -> tuple[Features, list[Hashes], list[Hashes]]:
        assert self.vocabulary
        blocks, identities, groups = [], [], []
        for raw in (piece.raw for piece in pieces):
            entries = entries_of(raw.columns[self._positions[0]])
            rows = self.vocabulary.encode(entries, raw.reading.zero_based, raw.row_numbers)
            blocks.append(self.vocabulary.shaped(rows))
            identities.append(hash_sparse(rows))
            groups.append(read_group(raw, self.group, identities[-1]))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks), identities, groups

    def input_values(self, raw: TableValues) -> TableValues:
        """From the training table's columns to those of `inputs`."""
        columns = [raw.columns[position] for position in self._positions]
        return TableValues(columns, self._matcher.names, raw.row_numbers, raw.reading)

    def values_in(self, data: Any) -> Iterator[RawValues]:
        """The inputs' cells, in anything that `encode` takes whole."""
        return self._matcher.open(data, 0)

    def numbers_in(self, pieces: Sequence[RawValues], source: int) -> Doubles:
        """Of an input of the kind `number`, in the user's units, with NaN for gaps."""
        for code in self.codes:
            if code.source == source and isinstance(code, Amounts):
                return np.concatenate([code.read(raw)[0] for raw in pieces])
        return np.concatenate([raw.numbers([source])[:, 0] for raw in pieces])

    def with_region(self, sample: Floats, low: Doubles, high: Doubles) -> "Encoder":
        """`low` and `high` are each input's extremes over all the training rows."""
        numeric, count = self.numbers.sources, len(self.numbers.sources)
        days = [span.start for code, span in self._spans if isinstance(code, Dates | Amounts)]
        of_numbers = self.numbers.moved(np.stack([low[numeric], high[numeric]])).astype(np.float32)
        ranges = np.hstack([of_numbers, [sample[:, days].min(axis=0), sample[:, days].max(axis=0)]])
        is_measure = np.concatenate([~self.is_indicator[:count], np.zeros(len(days), bool)])
        watched = np.array([*range(count), *days], np.int64)
        return replace(self, region=fit_region(sample, watched, ranges, is_measure))

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.inputs, self.layout)

    @cached_property
    def _positions(self) -> list[int]:
        names = Names(self.layout)
        return [names.require(column.name, "an input of the model") for column in self.inputs]

    @cached_property
    def _spans(self) -> list[tuple[Code, slice]]:
        bounds = accumulate((len(code.is_indicator) for code in self.codes), initial=self.numbers.width)
        return [(code, slice(*span)) for code, span in zip(self.codes, pairwise(bounds), strict=True)]

    @cached_property
    def _plain(self) -> tuple[PlainRows, list[tuple[Code, slice]]]:
        """The short road, and the codes that it leaves out."""
        categories = [(code, span) for code, span in self._spans if isinstance(code, Categories)]
        others: list[tuple[Code, slice]] = [
            (code, span) for code, span in self._spans if not isinstance(code, Categories)
        ]
        return PlainRows(self._matcher.names, self.numbers, categories, len(self.sources)), others

    def _encode_plain(self, data: Any, first_row: int) -> tuple[Floats, list[RowWarning]] | None:
        plain, others = self._plain
        if hasattr(data, "iloc"):
            data = records_in(data, [self.inputs[code.source].name for code, _ in others])
        if (found := plain.encode(data)) is None:
            return None
        features, unseen = found
        for raw in self._matcher.open(data, first_row) if others else ():
            for code, span in others:
                features[:, span], rows = code.encode(raw)
                if len(rows):
                    unseen[code.source] = rows
        return features, self._warnings_of(unseen) if unseen else []

    def _warnings_of(self, unseen: dict[int, Ints]) -> list[RowWarning]:
        return [RowWarning("unseen_category", self.inputs[at].name, unseen[at]) for at in sorted(unseen)]

    def _encode(self, raw: RawValues, out: Floats, scores_text: bool = True) -> dict[int, Ints]:
        """Fills `out`. Returns the rows with an unseen category, for each input that has any."""
        self.numbers.encode(raw, out[:, : self.numbers.width])
        unseen: dict[int, Ints] = {}
        for code, span in self._spans:
            if scores_text or not isinstance(code, TextScores):
                out[:, span], rows = code.encode(raw)
                if len(rows):
                    unseen[code.source] = rows
        return unseen

    def _encode_for_training(
        self, table_values: TableValues, out: Floats, scores_text: bool = True
    ) -> tuple[Hashes, Hashes]:
        """Fill `out`, with means and scores that never saw the row's group. Returns identities and groups."""
        raw = self.input_values(table_values)
        self._encode(raw, out, scores_text=False)
        for _, span in self.text_scores:
            out[:, span] = 0
        out += 0  # -0.0 becomes 0.0, so that equal rows have equal bits
        compact = [
            (code, code.means, slice(span.start + code.table.shape[1], span.stop))
            for code, span in self._spans
            if isinstance(code, Categories) and code.means is not None
        ]
        for _, _, span in compact:
            out[:, span] = 0
        # Whether a number is also a category, or a text is scored, depends on targets. No identity may.
        has_stand_in = np.isin(self.sources, self.sources[self.kinds == FeatureKind.STAND_IN])
        is_learned = (self.kinds == FeatureKind.CATEGORY_NUMBER) & ~has_stand_in
        for _, span in self.text_scores:
            is_learned[span] = True
        identity = hash_rows(out.compress(~is_learned, axis=1) if is_learned.any() else out)
        for code, _, _ in compact:  # different categories can have the same compact features
            categories, codes = raw.categories(code.source)
            identity = mix(identity ^ hash_texts(categories)[codes])
        without_text = identity  # so that a column's folds do not depend on which other texts were kept
        for text, span in self.text_scores:
            categories, codes = raw.categories(text.source)
            own = mix(without_text ^ hash_texts(categories)[codes])
            if scores_text:
                out[:, span] = text.held_out(raw, text_fold(read_group(table_values, self.group, own)))
            identity = mix(identity ^ own)
        group = read_group(table_values, self.group, identity)
        is_new = self.reserve.holds(group) if self.reserve else False  # encoded as later rows will be
        for code, means, span in compact:
            out[:, span] = means[np.where(is_new, -1, mean_fold(group)), code.look_up(raw)[0]]
        for text, span in self.text_scores if self.reserve and scores_text else ():
            out[is_new, span] = text.encode(raw)[0][is_new]
        return identity, group
