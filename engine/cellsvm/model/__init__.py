"""A trained model: the whole road from a user's rows to answers, and its file."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.core.checks import require, rows_of
from cellsvm.core.compiling import announce_compiling
from cellsvm.core.control import Control
from cellsvm.core.kernel import KernelFunction
from cellsvm.core.pool import Pool
from cellsvm.core.record_file import file_chunks, read_model_file, write_model_file
from cellsvm.core.resources import memory_size
from cellsvm.core.sparse_rows import Features, stored_width
from cellsvm.errors import DataError
from cellsvm.features.checks import check_encoder
from cellsvm.features.encoder import Encoder
from cellsvm.model.migrations import migrate
from cellsvm.model.pieces import Encoded, encoded_pieces
from cellsvm.model.unlike import Unlike
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs, suits
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.prediction import Prediction
from cellsvm.scorers.kinds import StoredScorer
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cuda.access import scoring_backend
from cellsvm_schema.config import TUNED, WITH_CLASSES, Label, Scenario
from cellsvm_schema.lifecycle import Origin
from cellsvm_schema.reading import InputColumn
from cellsvm_schema.report import Report
from cellsvm_schema.saving import replacing

announce_compiling()  # whatever trains or predicts imports this module

BACKGROUND_ROWS = 32
FEW_ROWS = 8
PIECE_BYTES = 2**26
FEATURE_BYTES, SCORE_BYTES = 12, 64  # each is copied a few times on its way
LARGEST_LABEL = 2**63
KERNEL_WORK = 16  # a kernel value costs about as much as this many features do
DERIVED = 3  # what is stored, and the tables that prediction derives from it
_ONE_THREAD = CpuBackend(Pool(1))  # made once, since that takes as long as scoring a row

GivenLabel = bool | int | float | str


@dataclass(frozen=True)
class Model:
    scenario: Scenario
    encoder: Encoder
    scorer: StoredScorer
    outputs: Outputs
    report: Report  # for people: prediction never reads it
    background: Features  # a few encoded training rows in random order, which explanations compare with
    given_labels: list[GivenLabel] | None = None  # for each class, the value that a Python caller's y had
    origin: Origin | None = None  # set by whoever called for the training
    unlike: Unlike | None = None  # for later rows and unseen ids

    migrate = staticmethod(migrate)

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoder", self.encoder.for_prediction())

    @cached_property
    def classes(self) -> list[Label] | None:
        return self.encoder.classes

    @cached_property
    def levels(self) -> list[float] | None:
        levels = self.outputs.problem.levels if isinstance(self.outputs, NumberOutputs) else ()
        return list(levels) or None

    @property
    def inputs(self) -> list[InputColumn]:
        return self.encoder.inputs

    @property
    def target(self) -> str | None:
        return self.encoder.target

    @cached_property
    def nbytes(self) -> int:
        """About how much memory it takes once every cell has been used."""
        others = [self.encoder, self.outputs, self.report, self.background, self.unlike]
        return self.scorer.nbytes + DERIVED * memory_size(others)

    @cached_property
    def work_per_row(self) -> float:
        """About how many operations on numbers one prediction takes."""
        return self.scorer.vectors_met * (stored_width(self.background) + KERNEL_WORK)

    @cached_property
    def is_in_memory(self) -> bool:
        """Otherwise its cells are read from its file as they are needed."""
        return self.scorer.is_in_memory

    @cached_property
    def rows_at_once(self) -> int:
        """So many that their features and scores, in all the forms that they take, fill PIECE_BYTES."""
        scores = max(self.scorer.outputs, len(self.classes or ()))
        row_bytes = FEATURE_BYTES * self.encoder.values_per_row + SCORE_BYTES * (scores + 1)
        return max(PIECE_BYTES // row_bytes, 1)

    @cached_property
    def answer_bytes(self) -> dict[str, int]:
        """About what one row adds to each output."""
        labels = [max(len(str(label)), 8) for label in self.classes or ()]
        each = 8 * (len(labels) or self.scorer.outputs)
        own = max(labels, default=8 * len(self.levels or [0]))
        return {
            "predictions": own,
            "probabilities": each,
            "scores": each,
            "intervals": 16,
            "sets": sum(labels),
        }

    @cached_property
    def explanation_biases(self) -> dict[str, dict[int, Doubles]]:
        """By output, what `explain` has worked out that serves every row."""
        return defaultdict(dict)

    def predict(self, data: Any, *options: Any, **named: Any) -> Prediction:
        """The pieces of `predict_in_pieces`, joined."""
        return Prediction.join(list(self.predict_in_pieces(data, *options, **named)))

    def predict_in_pieces(
        self,
        data: Any,
        outputs: Collection[str] = (),
        coverage: float = 0.9,
        threads: int | None = None,
        first_row: int = 0,
        control: Control | None = None,
        device: str = "cpu",
        seeks_far: bool = True,
    ) -> Iterable[Prediction]:
        """`data` is a table, a frame, an array, or a list of dicts or lists. `outputs` are extras.

        For one batch of many, errors count rows on from `first_row`. Warnings count within their piece.
        A caller that drops the warnings can spare the search for far rows.
        """
        if outputs and (missing := [name for name in outputs if name not in self.outputs.extras]):
            raise DataError(
                f"This {self.scenario} model has no {missing[0]!r}; it offers "
                f"{', '.join(sorted(self.outputs.extras))}. Probabilities and sets need a classifier, "
                "intervals a regressor, and all of them folds above 1."
            )
        if not 0 < coverage < 1:
            raise DataError(f"coverage must be between 0 and 1, but it is {coverage!r}.")
        how = outputs, coverage, threads, control, device
        if isinstance(data, list) and len(data) <= self.rows_at_once:  # generators would slow a single row
            return [self._answer(self.encode(data, first_row, seeks_far), *how)]
        encode = partial(self.encode, seeks_far=seeks_far)
        width = None if self.encoder.vocabulary else len(self.inputs)
        pieces = encoded_pieces(data, encode, self.rows_at_once, first_row, width)
        return (self._answer(piece, *how) for piece in pieces)

    def encode(self, data: Any, first_row: int = 0, seeks_far: bool = True) -> Encoded:
        features, warnings = self.encoder.encode(data, first_row, seeks_far)
        return features, warnings + self.unlike.warnings(features) if self.unlike and seeks_far else warnings

    def _answer(
        self,
        piece: Encoded,
        extras: Collection[Any],
        coverage: float,
        threads: int | None,
        control: Control | None,
        device: str,
    ) -> Prediction:
        features, warnings = piece
        scores = self.scores(features, threads, control, device)
        if self.unlike and ("intervals" in extras or "sets" in extras):
            assert isinstance(self.outputs, ClassOutputs | NumberOutputs)
            answer = self.outputs.predict(scores, extras, coverage, self.unlike.bounds(features, coverage))
        else:
            answer = self.outputs.predict(scores, extras, coverage)
        answer.classes, answer.levels, answer.warnings = self.classes, self.levels, warnings
        return answer

    def scores(
        self,
        features: Features,
        threads: int | None = None,
        control: Control | None = None,
        device: str = "cpu",
    ) -> Doubles:
        """[outputs, rows], from encoded rows."""
        is_serial = control is None and (threads == 1 or len(features) < FEW_ROWS)
        on_gpu = None
        if device != "cpu" and self.scorer.uses_backend and isinstance(features, np.ndarray):
            on_gpu = scoring_backend(device, len(features) * self.work_per_row, threads, control)
        backend = on_gpu or (_ONE_THREAD if is_serial else CpuBackend(Pool(threads, control)))
        if self.unlike:
            return self.unlike.scores(features, self.scorer, backend, backend.pool)
        return self.scorer.scores(features, backend, backend.pool)

    def check(self) -> None:
        """Raises ModelFileError, which names the part, unless training could have made this model."""
        features, vocabulary = check_encoder(self.encoder), self.encoder.vocabulary
        is_sparse = bool(vocabulary and not vocabulary.is_dense)
        rows_of("background", self.background, features, is_sparse)
        require(len(self.background) > 0, "background")
        self.scorer.check(features, is_sparse)
        classes, summary = self.classes, self.report.summary
        require(suits(self.outputs, self.scenario) and summary.scenario == self.scenario, "scenario")
        require((self.scenario in WITH_CLASSES) == (classes is not None), "scenario")
        require((summary.levels or None) == self.levels, "levels")
        if classes is not None:
            require(len(set(classes)) == len(classes) >= 2 and len(set(map(type, classes))) == 1, "classes")
            require(all(isinstance(label, str) or abs(label) < LARGEST_LABEL for label in classes), "classes")
            require(self.given_labels is None or len(self.given_labels) == len(classes), "classes")
        if self.unlike:
            require(self.scenario in TUNED and not is_sparse, "scenario")
            self.unlike.check(features, self.scorer)
        self.outputs.check(self.scorer.outputs, len(classes or ()))

    def to_bytes(self) -> bytes:
        return write_model_file(self)

    @classmethod
    def from_bytes(cls, content: bytes, kernel: KernelFunction | None = None) -> "Model":
        """A callable kernel is not stored, so a model that has one needs it again."""
        model = read_model_file(cls, content)
        model.check()
        if not model.scorer.needs_function:
            return model
        if kernel is None:
            raise DataError(
                "The model was trained with a callable kernel. Pass it again: load(path, kernel=...)."
            )
        return replace(model, scorer=model.scorer.with_function(kernel))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the file's bytes, which later releases open, and names no inner class."""
        return Model.from_bytes, (self.to_bytes(), self.scorer.function)

    def save(self, path: str | Path) -> None:
        """Replaces the file only once the new one is whole."""
        with replacing(Path(path)) as file:
            file.writelines(file_chunks(self))
