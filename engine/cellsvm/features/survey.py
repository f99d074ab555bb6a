"""Everything that must be known about a table before training starts, in bounded memory.

The table is walked once for the target, once for the numbers and the sample, and once more each for
words, dates and target means, if it has any.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from cellsvm.core.arrays import Flags, Ints
from cellsvm.core.rows import Rows
from cellsvm.errors import DataError
from cellsvm.features.batches import Batches, Piece, all_values
from cellsvm.features.categories import MAX_MEANS, MOST_BLENDED_CLASSES, classes_with_means, with_target_means
from cellsvm.features.choices import Sample
from cellsvm.features.classes import class_position, find_classes
from cellsvm.features.columns import Columns, assign_roles
from cellsvm.features.encoder import Encoder, Reserve
from cellsvm.features.fitting import Fitting
from cellsvm.features.histograms import Histogram
from cellsvm.features.outcomes import Clock, Outcomes, read_weight
from cellsvm.features.sparse_fitting import fit_vocabulary, sparse_roles
from cellsvm.features.tallies import NumberTally, TargetTally, WordTally
from cellsvm.features.text import MOST_CLASSES, learn_text, telling_words
from cellsvm.features.unlike import HeldBack, hold_back
from cellsvm.features.values import TableValues
from cellsvm.table.sparse import is_sparse
from cellsvm_schema.config import APPLIES_TO, MEMBER_KERNELS, TUNED, WITH_CLASSES, Config
from cellsvm_schema.reading import ColumnKind, Reading
from cellsvm_schema.roles import Roles


@dataclass(frozen=True)
class Remarks:
    """What the report says about the columns."""

    warnings: list[str] = field(default_factory=list)
    words: dict[str, dict[str, list[str]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Secret:
    """Rows whose targets the encoder must not see. A first survey, which sees none, tells their groups."""

    reserve: Reserve
    blind: Encoder | None = None

    def holds(self, piece: Piece) -> Flags:
        if self.blind is None:
            return np.ones(len(piece.weight), bool)
        return self.reserve.holds(self.blind.groups_in(piece.raw))


@dataclass(frozen=True)
class Survey:
    config: Config  # with its scenario settled, and normal_class spelt as in the encoder's classes
    rows: int  # usable ones
    rows_without_target: int
    rows_without_weight: int
    encoder: Encoder
    sample: Rows
    class_counts: Ints | None
    remarks: Remarks
    held_back: HeldBack | None = None
    chose_scenario: bool = False
    extreme_targets: dict[float, int] = field(default_factory=dict)  # of the whole table, with their rows


HISTOGRAM_ROWS = 10_000
FEWEST_OF_A_CLASS = 50


class Sampler:
    """Lays the classes end to end, picks places on that line, and knows a row's place when it comes by."""

    def __init__(self, counts: Ints, size: int, seed: int) -> None:
        self._next_place = np.cumsum(counts) - counts
        self._picked: Ints | None = None
        if size < counts.sum():
            quotas = np.minimum(counts, np.maximum(np.rint(counts * size / counts.sum()), FEWEST_OF_A_CLASS))
            rng = np.random.default_rng(seed)
            picks = [
                start + rng.choice(count, int(quota), replace=False)
                for start, count, quota in zip(self._next_place, counts, quotas, strict=True)
            ]
            self._picked = np.sort(np.concatenate(picks))

    def pick(self, strata: Ints) -> Flags:
        """Which of the next usable rows, of these classes, are in the sample."""
        if self._picked is None:
            return np.ones(len(strata), bool)
        counts = np.bincount(strata, minlength=len(self._next_place))
        order = np.argsort(strata.astype(np.int16), kind="stable")
        places = np.arange(len(strata)) + np.repeat(self._next_place - (np.cumsum(counts) - counts), counts)
        self._next_place += counts
        is_picked = np.empty(len(strata), bool)
        is_picked[order] = self._picked.take(np.searchsorted(self._picked, places), mode="clip") == places
        return is_picked


@dataclass(frozen=True)
class _Census:
    """What the columns with a role tell."""

    batches: Batches
    config: Config
    columns: Columns
    outcomes: Outcomes
    all_rows: int
    rows_without_target: int
    counts: Ints  # usable rows of each class, or one count where there are no classes
    is_sparse: bool
    reading: Reading
    extreme_targets: dict[float, int]
    numbers_categories: bool = False
    secret: Secret | None = None

    def pieces(self) -> Iterator[Piece]:
        pieces = (Piece.usable_in(raw, self.outcomes) for raw in all_values(self.batches))
        return (piece for piece in pieces if len(piece.raw))

    def picks(self, sample_size: int) -> Iterator[tuple[Piece, Flags]]:
        """Each piece, and which of its rows are in the sample."""
        sampler = Sampler(self.counts, sample_size, self.config.random_state)
        for piece in self.pieces():
            strata = piece.target if self.outcomes.labels else np.zeros(len(piece.target))
            yield piece, sampler.pick(strata.astype(np.int64))


def take_survey(
    batches: Batches,
    roles: Roles,
    config: Config,
    sample_size: Callable[[int], int],
    outcomes: Batches | None = None,
    numbers_categories: bool = False,
    secret: Secret | None = None,
) -> Survey:
    """`outcomes` are the same batches, made quicker by leaving all but the target and the weight empty.

    `numbers_categories` adds the features that only a blend's members can read: see FeatureKind.
    """
    census = _take_census(outcomes or batches, roles, config)
    may_blend = census.columns.time in (None, *census.columns.features)
    census = replace(
        census, batches=batches, numbers_categories=numbers_categories and may_blend, secret=secret
    )
    rows = int(census.counts.sum())
    sample, held_back = Sample(census.pieces), None
    survey = _survey_sparse if census.is_sparse else _survey_columns
    encoder, sampled, remarks = survey(census, sample, sample_size(rows))
    if isinstance(sampled.features, np.ndarray) and census.config.scenario in TUNED and config.folds > 1:
        held_back = hold_back(encoder, sample, sampled.features, roles, config.random_state)
    if encoder.clock and not (held_back and held_back.timeline):
        census = replace(census, config=_with_folds_in_time(census.config))
    return Survey(
        config=census.config,
        rows=rows,
        rows_without_target=census.rows_without_target,
        rows_without_weight=census.all_rows - census.rows_without_target - rows,
        encoder=replace(encoder, reading=census.reading if census.reading.format else None),
        sample=sampled,
        class_counts=None if encoder.classes is None else census.counts,
        remarks=remarks,
        held_back=held_back,
        chose_scenario=config.scenario == "auto",
        extreme_targets=census.extreme_targets,
    )


def _with_folds_in_time(config: Config) -> Config:
    """For a time column that no rehearsal can go by."""
    if config.kernel in MEMBER_KERNELS:
        raise DataError(
            f"kernel={config.kernel!r} can only validate forward if time is a feature, in 50 rows or more. "
            "Make it one of the columns and keep it out of ignore, or choose another kernel."
        )
    has_folds = config.scenario in APPLIES_TO["fold_kind"]
    return config.model_copy(update={"fold_kind": "time"}) if has_folds else config


def settle_config(outcomes: Batches, roles: Roles, config: Config) -> Config:
    """Only the survey's first walk, which refuses bad roles and targets."""
    return _take_census(outcomes, roles, config).config


def _survey_columns(census: _Census, sample: Sample, sample_size: int) -> tuple[Encoder, Rows, Remarks]:
    tally = _tally_numbers(census, sample, sample_size)
    encoder, remarks = _fit_encoder(census, tally, sample)
    sampled = encoder.rows_of(sample.pieces)
    encoder = replace(encoder, histograms=_histograms(encoder, sample))
    return encoder.with_region(sampled.features, tally.low, tally.high), sampled, remarks


def _histograms(encoder: Encoder, sample: Sample) -> list[Histogram | None]:
    share, random = HISTOGRAM_ROWS / len(sample.weight), np.random.default_rng(0)
    pieces = [piece.where(random.random(len(piece.weight)) < share) for piece in sample.pieces]
    raws = [encoder.input_values(piece.raw) for piece in pieces if len(piece.weight)]

    def histogram(at: int, kind: ColumnKind) -> Histogram:
        if kind == "number":
            return Histogram.of_numbers(encoder.numbers_in(raws, at))
        return Histogram.of_words(raws, at, kind)

    return [histogram(at, column.kind) if column.used else None for at, column in enumerate(encoder.inputs)]


def _survey_sparse(census: _Census, sample: Sample, sample_size: int) -> tuple[Encoder, Rows, Remarks]:
    columns = census.columns

    def sampling() -> Iterator[TableValues]:
        for piece, is_picked in census.picks(sample_size):
            if is_picked.any():
                sample.pieces.append(piece.where(is_picked))
            yield piece.raw

    (source,) = columns.features
    vocabulary, is_indicator = fit_vocabulary(sampling(), source, census.config)
    clock = None if columns.time is None else _fit_clock(census, columns.time, sample)
    layout = list(sample.pieces[0].raw.names)
    encoder = Encoder.of_sparse(
        vocabulary, is_indicator, layout, source, census.outcomes, columns.group, clock
    )
    return encoder, encoder.rows_of(sample.pieces), Remarks()


def _take_census(batches: Batches, roles: Roles, config: Config) -> _Census:
    walk = all_values(batches)
    first = next(walk, None)
    if first is None:
        raise DataError("The table has no rows. Send a table with data in it.")
    sparse = next((at for at, column in enumerate(first.columns) if is_sparse(column.type)), None)
    if sparse is not None:
        roles = sparse_roles(first, sparse, roles, config)
        if config.scaling == "auto" and (config.gamma, config.C) != ("auto", "auto"):
            # As in LIBSVM, whose parameters they may be.
            config = config.model_copy(update={"scaling": "none"})
    columns = assign_roles(first.names, roles, config)
    target = columns.target
    tally = None if target is None else TargetTally(target, first.names[target], config)
    rows = weighted = 0
    for raw in chain([first], walk):
        weight = read_weight(raw, columns.weight)
        rows += len(raw)
        weighted += int(np.count_nonzero(weight))
        if tally:
            tally.add(raw, weight)
    if not weighted:
        raise DataError("Every row's weight is zero, so there are no rows to learn from. Give some a weight.")
    outcomes, without_target, counts = (
        Outcomes(columns.target, columns.weight, None, None),
        0,
        np.array([weighted]),
    )
    if tally:
        config = tally.settle()
        without_target, counts = rows - tally.numbers, np.array([tally.weighted_numbers])
    if tally and config.scenario in WITH_CLASSES:
        classes = find_classes(tally, config)
        outcomes = Outcomes(columns.target, columns.weight, classes.labels, classes.weight)
        without_target, counts = classes.rows_without_label, classes.counts
        if config.normal_class is not None:
            position = class_position(classes.labels, config.normal_class, "normal_class")
            config = config.model_copy(update={"normal_class": classes.labels.classes[position]})
    if not counts.sum():
        raise DataError("There are no rows with both a target and a weight above zero. Give some rows both.")
    is_sparse_table, ends = sparse is not None, tally.extremes if tally else {}
    return _Census(
        batches, config, columns, outcomes, rows, without_target, counts, is_sparse_table, first.reading, ends
    )


def _tally_numbers(census: _Census, sample: Sample, sample_size: int) -> NumberTally:
    tally = NumberTally(census.columns.features)
    for piece, is_picked in census.picks(sample_size):
        block = tally.add(piece.raw)
        if is_picked.any():
            sample.pieces.append(piece.where(is_picked))
            sample.blocks.append(block if is_picked.all() else block[:, is_picked])
    return tally


def _tally_words(census: _Census, sources: list[int]) -> list[WordTally]:
    tallies = [WordTally(source) for source in sources]
    for piece in census.pieces() if tallies else ():
        for tally in tallies:
            tally.add(piece.raw)
    return tallies


def _fit_encoder(census: _Census, tally: NumberTally, sample: Sample) -> tuple[Encoder, Remarks]:
    columns, outcomes = census.columns, census.outcomes
    is_blurred = (tally.low == tally.high) & (tally.low >= 2**53)  # long codes, which no double tells apart
    is_blurred &= np.isfinite(tally.low)
    wordy = [
        at
        for at, source in enumerate(tally.sources)
        if sample.holds_words(source, at in tally.first_word or is_blurred[at])
    ]
    words = dict(zip(wordy, _tally_words(census, [tally.sources[at] for at in wordy]), strict=True))
    classes = classes_with_means(census.counts) if outcomes.labels else None
    secret = census.secret
    is_seen = ~np.concatenate(
        [secret.holds(piece) if secret else piece.weight < 0 for piece in sample.pieces]
    )
    fitting = Fitting(tally, words, sample, seeks_novelty=census.config.scenario == "one_class")
    needs_means = not census.numbers_categories or len(census.counts) > MOST_BLENDED_CLASSES
    outputs = int(columns.target is not None) if classes is None else len(classes)
    fitting.choose(outputs * needs_means, columns.time, has_target=outputs > 0)
    if census.numbers_categories:
        fitting.add_category_numbers(sample.targets(classes, is_seen))
    numbers = fitting.fit_numbers(may_move=census.config.scaling != "none")
    layout = list(sample.pieces[0].raw.names)
    clock = None if columns.time is None else _fit_clock(census, columns.time, sample)

    def build() -> Encoder:
        (sources, is_indicator), codes = fitting.feature_sources(numbers), list(fitting.codes)
        return Encoder(
            fitting.inputs,
            sources,
            is_indicator,
            numbers,
            codes,
            layout,
            outcomes,
            columns.group,
            clock,
            reserve=secret.reserve if secret else None,
        )

    telling = (
        _learn_texts(census, fitting, build(), is_seen)
        if columns.target is not None and fitting.texts
        else {}
    )
    if not fitting.numeric and not fitting.codes:
        fitting.use_last_resorts(has_numbers_left=False)
    encoder = build()
    if (clock or fitting.amounts) and len(sample.weight) < tally.rows:
        for piece in census.pieces():  # a bad value outside the sample must be refused now, too
            encoder.rows_of([piece])
    return with_target_means(encoder, census.pieces(), classes), Remarks(fitting.warnings, telling)


def _learn_texts(
    census: _Census, fitting: Fitting, without: Encoder, is_seen: Flags
) -> dict[str, dict[str, list[str]]]:
    """Adds the scores of each text column that earns them. Returns the words that mattered."""
    pieces, labels, telling = fitting.sample.pieces, without.classes, {}
    identity = without.rows_of(pieces).identity
    for at in fitting.texts:
        is_category = without.inputs[at].kind == "category"
        most = MAX_MEANS if is_category else MOST_CLASSES
        classes = classes_with_means(census.counts, most) if labels else None
        code, texts = learn_text(
            at, fitting.words[at].source, pieces, is_seen, identity, without.group, classes, is_category
        )
        if texts or census.secret:  # dropping it would change the rows' groups, and so which are secret
            fitting.add_text_scores(code)
            sides = dict(enumerate(labels or ["higher", "lower"]))
            if classes is not None and len(classes) < len(sides) - 1:
                sides = {position: sides[position] for position in classes.tolist()}
            telling[fitting.names[at]] = telling_words(code, texts, sides)
    return telling


def _fit_clock(census: _Census, source: int, sample: Sample) -> Clock:
    words = sum(len(piece.raw.parsed(source).words) for piece in sample.pieces)
    if not sample.holds_words(source, 2 * words > len(sample.weight)):
        return Clock(source, has_dates=False, order=None)
    return Clock(source, has_dates=True, order=sample.date_order(*_tally_words(census, [source])))
