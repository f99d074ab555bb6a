"""Everything that must be known about a table before training starts, in bounded memory.

The table is walked once for the target, once for the numbers and the sample, and once more each for
words, dates and target means, if it has any.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from cellsvm.core.arrays import Flags, Ints
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Rows
from cellsvm.errors import DataError
from cellsvm.features.batches import Batches, Piece, all_values
from cellsvm.features.categories import MAX_MEANS, MOST_BLENDED_CLASSES, classes_with_means, with_target_means
from cellsvm.features.census import Census, SpanTally
from cellsvm.features.choices import Sample
from cellsvm.features.codes import TextScores
from cellsvm.features.encoder import Encoder, Reserve
from cellsvm.features.fitting import Fitting
from cellsvm.features.histograms import Histogram
from cellsvm.features.outcomes import Clock
from cellsvm.features.sparse_fitting import fit_vocabulary
from cellsvm.features.tallies import NumberTally, WordTally
from cellsvm.features.text import MOST_CLASSES, learn_text, telling_words
from cellsvm.features.unlike import HeldBack, hold_back
from cellsvm.features.values import TableValues
from cellsvm_schema.config import APPLIES_TO, MEMBER_KERNELS, TUNED, Config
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


@dataclass(frozen=True)
class _Walks(Census):
    """With what the later walks need."""

    batches: Batches
    pool: Pool
    numbers_categories: bool
    secret: Secret | None

    def pieces(self) -> Iterator[Piece]:
        pieces = (Piece.usable_in(raw, self.outcomes) for raw in all_values(self.batches))
        return (piece for piece in pieces if len(piece.raw))


def take_survey(
    batches: Batches,
    roles: Roles,
    config: Config,
    counted: Census,
    spans: Sequence[SpanTally] = (),
    pool: Pool | None = None,
    numbers_categories: bool = False,
    secret: Secret | None = None,
) -> Survey:
    """`spans` cover all the batches, if they have been tallied already.

    `numbers_categories` adds the features that only a blend's members can read: see FeatureKind.
    """
    numbers_categories &= counted.columns.time in (None, *counted.columns.features)
    census = _Walks(
        **vars(counted),
        batches=batches,
        pool=pool or Pool(1),
        numbers_categories=numbers_categories,
        secret=secret,
    )
    rows, sample, held_back = int(census.counts.sum()), Sample(census.pieces), None
    encoder, sampled, remarks = (
        _survey_sparse(census, sample) if census.is_sparse else _survey_columns(census, sample, spans)
    )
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


def _survey_columns(
    census: _Walks, sample: Sample, spans: Sequence[SpanTally]
) -> tuple[Encoder, Rows, Remarks]:
    tally = _tally_numbers(census, sample, spans)
    encoder, remarks = _fit_encoder(census, tally, sample)
    sampled = Rows.join(census.pool.map(lambda piece: encoder.rows_of([piece]), sample.pieces))
    encoder = replace(encoder, histograms=_histograms(encoder, sample, census.pool))
    return encoder.with_region(sampled.features, tally.low, tally.high), sampled, remarks


def _histograms(encoder: Encoder, sample: Sample, pool: Pool) -> list[Histogram | None]:
    share, random = HISTOGRAM_ROWS / len(sample.weight), np.random.default_rng(0)
    pieces = [piece.where(random.random(len(piece.weight)) < share) for piece in sample.pieces]
    raws = [encoder.input_values(piece.raw) for piece in pieces if len(piece.weight)]

    def histogram(at: int) -> Histogram | None:
        if not (column := encoder.inputs[at]).used:
            return None
        if column.kind == "number":
            return Histogram.of_numbers(encoder.numbers_in(raws, at))
        return Histogram.of_words(raws, at, column.kind)

    return pool.map(histogram, range(len(encoder.inputs)))


def _survey_sparse(census: _Walks, sample: Sample) -> tuple[Encoder, Rows, Remarks]:
    columns = census.columns

    def sampling() -> Iterator[TableValues]:
        for piece in census.pieces():
            if (is_picked := census.picks(piece)).any():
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


def _tally_numbers(census: _Walks, sample: Sample, spans: Sequence[SpanTally]) -> NumberTally:
    raws = map(census.sampled_in, spans) if spans else all_values(census.batches)
    tally, pieces, blocks = census.tally(raws, census.pool)
    sample.pieces += [piece for piece in pieces if len(piece.raw)]
    sample.blocks += [block for block in blocks if block.shape[1]]
    return reduce(NumberTally.then, (span.tally for span in spans)) if spans else tally


def _tally_words(census: _Walks, sources: list[int]) -> list[WordTally]:
    tallies = [WordTally(source) for source in sources]
    for piece in census.pieces() if tallies else ():
        for tally in tallies:
            tally.add(piece.raw)
    return tallies


def _fit_encoder(census: _Walks, tally: NumberTally, sample: Sample) -> tuple[Encoder, Remarks]:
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
    census: _Walks, fitting: Fitting, without: Encoder, is_seen: Flags
) -> dict[str, dict[str, list[str]]]:
    """Adds the scores of each text column that earns them. Returns the words that mattered."""
    pieces, labels, telling = fitting.sample.pieces, without.classes, {}
    identity = without.rows_of(pieces).identity

    def learn(at: int) -> tuple[TextScores, list[str]]:
        is_category = without.inputs[at].kind == "category"
        most = MAX_MEANS if is_category else MOST_CLASSES
        classes = classes_with_means(census.counts, most) if labels else None
        source = fitting.words[at].source
        return learn_text(
            at, source, pieces, is_seen, identity, without.group, classes, is_category, census.pool
        )

    for code, texts in census.pool.map(learn, fitting.texts):
        if texts or census.secret:  # dropping it would change the rows' groups, and so which are secret
            fitting.add_text_scores(code)
            sides = dict(enumerate(labels or ["higher", "lower"]))
            if code.classes is not None and len(code.classes) < len(sides) - 1:
                sides = {position: sides[position] for position in code.classes.tolist()}
            telling[fitting.names[code.source]] = telling_words(code, texts, sides)
    return telling


def _fit_clock(census: _Walks, source: int, sample: Sample) -> Clock:
    words = sum(len(piece.raw.parsed(source).words) for piece in sample.pieces)
    if not sample.holds_words(source, 2 * words > len(sample.weight)):
        return Clock(source, has_dates=False, order=None)
    return Clock(source, has_dates=True, order=sample.date_order(*_tally_words(census, [source])))
