"""Learning from a column of text: a ridge regression on its n-grams, whose scores become features."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Hashes, Ints, positions_by_key
from cellsvm.core.hashing import hash_texts, mix
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct, Rows, merge_copies
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.features.batches import Piece
from cellsvm.features.codes import TEXT_FOLDS, TextScores, text_fold
from cellsvm.features.ngrams import LONGEST_TEXT, WORD, ngrams
from cellsvm.features.outcomes import read_group
from cellsvm.solvers.backend import Dual, Request
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cpu.keys import Numbering
from cellsvm.solvers.folds import Folds

MOST_CLASSES = 32  # with a score of their own
_MOST_ENTRIES = 1 << 22  # n-grams in the rows that are learned from, which bounds the memory
_MOST_WEIGHTS = 1 << 19
_SHORT_TEXT = 12  # words between spaces; a longer text says enough without runs of characters
_COST, _TOL = 0.4, 0.01  # rows have length 1 and targets are standardised, so one cost suits all
_SURE = 3.0  # standard errors
_NAMED_WORDS, _FEWEST_TEXTS, _TEXTS_READ, _CHARACTERS_READ = 10, 5, 1000, 1000


def learn_text(
    at: int,
    source: int,
    pieces: list[Piece],
    is_seen: Flags,
    identity: Hashes,
    group: int | None,
    classes: Ints | None,
    is_category: bool,
    pool: Pool,
) -> tuple[TextScores, list[str]]:
    """The code and some of the texts. If held-out scores show no sign of the target, both are empty.

    `identity` is that of the rows' other features.
    """
    nothing = np.zeros((TEXT_FOLDS, 0, 1 if classes is None else len(classes)), np.float32)
    idle = TextScores(at, False, np.zeros(0, np.int64), np.ones(1, np.float32), nothing[0], classes, nothing)
    if not is_seen.any() or not nothing.shape[2]:
        return idle, []
    rows, texts = _distinct_rows(source, pieces, is_seen, identity, group)
    if is_category := is_category and group is None:
        rows = replace(rows, group=hash_texts(texts))
    filled = [text for text in texts[:_TEXTS_READ] if text]
    has_runs = sum(text.count(" ") + 1 for text in filled) < _SHORT_TEXT * len(filled)
    entries = np.array([min(len(text), LONGEST_TEXT) for text in texts]) * (0.4 + has_runs)
    count = int(np.searchsorted(entries.cumsum(), _MOST_ENTRIES))
    rows, texts = rows[:count], texts[:count]
    design, keys, frequency = _design(texts, has_runs)
    y = rows.target[None] if classes is None else rows.target == classes[:, None]
    y = y / (np.abs(y).max() or 1.0)
    y -= np.average(y, axis=1, weights=rows.weight)[:, None]
    y /= np.sqrt(np.average(y**2, axis=1, weights=rows.weight).sum()) or 1.0

    coefficients, held_out = _solve(design, y, rows, pool)
    agreement = np.bincount(np.unique(rows.group, return_inverse=True)[1], (y * held_out).sum(axis=0))
    if agreement.sum() <= _SURE * np.sqrt(agreement @ agreement):
        return idle, []
    # An n-gram of one row alone is not kept, so the model cannot tell whether training had that row.
    kept = np.argsort(-frequency, kind="stable")[
        : min((frequency > 1).sum(), _MOST_WEIGHTS // max(len(y), 4))
    ]
    transposed = design.to_scipy().T.tocsr()[kept]
    weights = np.array([transposed @ coefficients[:, fit].T for fit in range(TEXT_FOLDS + 1)], np.float32)
    rarity = _rarity(np.append(frequency[kept], 1), len(rows)).astype(np.float32)
    code = TextScores(at, has_runs, keys[kept], rarity, weights[-1].copy(), classes, weights[:-1])
    if is_category:
        names, scores = sorted(set(texts)), dict[str, list[float]]()
        for fold, places in positions_by_key(text_fold(hash_texts(names))):
            own = [names[place] for place in places.tolist()]
            scores |= zip(own, code.scores(own, weights[fold]).tolist(), strict=True)
        code = replace(code, fold_weights=None, categories=scores)
    return code, texts[:_TEXTS_READ]


def telling_words(code: TextScores, texts: list[str], sides: Mapping[int, object]) -> dict[str, list[str]]:
    """The common words that pull hardest towards each side, whose key is a position for `pulls`."""
    counts = Counter(word for text in texts for word in set(WORD.findall(text[:_CHARACTERS_READ])))
    words, telling = sorted(word for word, count in counts.items() if count >= _FEWEST_TEXTS), {}
    for position, side in sides.items():
        pulls = code.pulls(words, position) * np.array([counts[word] for word in words]) ** 0.25
        telling[str(side)] = [words[at] for at in np.argsort(-pulls)[:_NAMED_WORDS] if pulls[at] > 0]
    return telling


def _distinct_rows(
    source: int, pieces: list[Piece], is_seen: Flags, identity: Hashes, group: int | None
) -> tuple[Distinct, list[str]]:
    """In random order, so that neither the rows' order nor their copies count."""
    texts, parts = list[str](), list[Rows]()
    for piece in pieces:
        categories, codes = piece.raw.categories(source)
        number = np.arange(len(texts), len(texts) + len(codes))
        texts += [categories[code] for code in codes.tolist()]
        own = mix(identity[number] ^ hash_texts(categories)[codes])
        groups = read_group(piece.raw, group, own)
        parts.append(Rows(number, number, piece.target, piece.weight, own, groups, piece.weight))
    rows = merge_copies(Rows.join(parts)[is_seen])
    return rows, [texts[number] for number in rows.number.tolist()]


def _rarity(frequency: Ints, rows: int) -> Doubles:
    rarity: Doubles = 1 + np.log(rows / frequency)
    return rarity


def _design(texts: list[str], has_runs: bool) -> tuple[SparseRows, Ints, Ints]:
    """The rows, and each of their columns' key and count."""
    starts, keys = ngrams(texts, has_runs)
    numbering, numbers = Numbering.of(keys)
    frequency = np.bincount(numbers)
    values = _rarity(frequency, len(texts))[numbers]
    values /= np.repeat(np.sqrt(np.add.reduceat(values**2, starts[:-1])), np.diff(starts))
    return SparseRows(starts, numbers, values, len(numbering)), numbering.keys, frequency


def _solve(design: Features, y: Doubles, rows: Distinct, pool: Pool) -> tuple[Doubles, Doubles]:
    """[outputs, fits, rows] of coefficients, the last fit being on all rows; and the held-out scores."""
    fold, backend = text_fold(rows.group), CpuBackend(pool)
    weight = np.tile(rows.weight * (rows.copies.sum() / rows.weight.sum()), (len(y), 1))
    dual = Dual(y, weight, weight, weight, y.min(axis=1), y.max(axis=1), quadratic=True)
    folds, kernel = Folds(fold, fold != np.arange(TEXT_FOLDS + 1)[:, None]), Kernel("linear", coef0=0.0)
    (solution,) = backend.solve([Request(backend.load(design), dual, folds, kernel, _COST, _TOL)])
    return solution.coefficients, solution.held_out
