"""A trained model: the whole road from a user's rows to answers, and its file."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field

from cellsvm.core.arrays import Doubles
from cellsvm.core.compiling import announce_compiling
from cellsvm.core.control import Control
from cellsvm.core.kernel import KernelFunction
from cellsvm.core.pool import Pool
from cellsvm.core.record_file import file_chunks, read_model_file, write_model_file
from cellsvm.core.resources import memory_size
from cellsvm.core.sparse_rows import Features, stored_width
from cellsvm.errors import DataError
from cellsvm.features.encoder import Encoder
from cellsvm.features.scaling import Space
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.clusters import ClusterOutputs
from cellsvm.outputs.novelty import NoveltyOutputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm.outputs.votes import VoteOutputs
from cellsvm.scorers.clusters import Clusters
from cellsvm.scorers.expansion import Expansion
from cellsvm.scorers.feature_lines import FeatureLines
from cellsvm.scorers.flat_machine import FlatMachine
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cuda.access import scoring_backend
from cellsvm.soundness import check_model
from cellsvm_schema.config import Label, Scenario
from cellsvm_schema.reading import InputColumn
from cellsvm_schema.report import Report
from cellsvm_schema.saving import replacing

announce_compiling()  # whatever trains or predicts imports this module

BACKGROUND_ROWS = 32
FEW_ROWS = 8
MOST_SCORES = 1 << 21  # at once; every pair of classes may have one for each row
KERNEL_WORK = 16  # a kernel value costs about as much as this many features do
DERIVED = 3  # what is stored, and the tables that prediction derives from it
_ONE_THREAD = CpuBackend(Pool(1))  # made once, since that takes as long as scoring a row

GivenLabel = bool | int | float | str
Outputs = Annotated[
    ClassOutputs | NumberOutputs | NoveltyOutputs | ClusterOutputs | VoteOutputs, Field(discriminator="kind")
]
Scorer = Annotated[Expansion | FlatMachine | FeatureLines | Clusters, Field(discriminator="kind")]


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    space: Space
    expansion: Scorer
    outputs: Outputs
    report: Report
    background: Features  # a few encoded training rows in random order, which explanations compare with
    given_labels: list[GivenLabel] | None = None  # for each class, the value that a Python caller's y had

    @property
    def scenario(self) -> Scenario:
        return self.report.summary.scenario

    @cached_property
    def classes(self) -> list[Label] | None:
        return self.encoder.classes

    @cached_property
    def levels(self) -> list[float] | None:
        return self.report.summary.levels

    @property
    def inputs(self) -> list[InputColumn]:
        return self.encoder.inputs

    @property
    def target(self) -> str | None:
        return self.encoder.target

    @cached_property
    def nbytes(self) -> int:
        """About how much memory it takes once every cell has been used."""
        others = [self.encoder, self.space, self.outputs, self.report, self.background]
        return self.expansion.nbytes + DERIVED * memory_size(others)

    @cached_property
    def work_per_row(self) -> float:
        """About how many operations on numbers one prediction takes."""
        return self.expansion.vectors_met * (stored_width(self.background) + KERNEL_WORK)

    @cached_property
    def is_in_memory(self) -> bool:
        """Otherwise its cells are read from its file as they are needed."""
        return not isinstance(self.expansion, Expansion) or self.expansion.is_in_memory

    def predict(
        self,
        data: Any,
        outputs: Collection[str] = (),
        coverage: float = 0.9,
        threads: int | None = None,
        first_row: int = 0,
        control: Control | None = None,
        device: str = "cpu",
        seeks_far: bool = True,
    ) -> Prediction:
        """`data` is a table, a frame, an array, or a list of dicts or lists. `outputs` are extras.

        For one batch of many, errors count rows on from `first_row`. Warnings count within the batch.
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
        features, warnings = self.encoder.encode(data, first_row, seeks_far)
        step = MOST_SCORES // self.expansion.outputs if isinstance(self.expansion, FlatMachine) else 0
        pieces = (
            [features[at : at + step] for at in range(0, len(features), step)]
            if 0 < step < len(features)
            else [features]
        )
        extras = cast("list[Extra]", outputs)
        answer = Prediction.join(
            [
                self.outputs.predict(self.scores(piece, threads, control, device), extras, coverage)
                for piece in pieces
            ]
        )
        answer.classes, answer.levels, answer.warnings = self.classes, self.levels, warnings
        return answer

    def scores(
        self,
        features: Features,
        threads: int | None = None,
        control: Control | None = None,
        device: str = "cpu",
    ) -> Doubles:
        """[outputs, rows] of the expansion, from encoded rows."""
        is_plain = control is None and (threads == 1 or len(features) < FEW_ROWS)
        on_gpu = None
        if device != "cpu" and isinstance(self.expansion, Expansion) and isinstance(features, np.ndarray):
            on_gpu = scoring_backend(device, len(features) * self.work_per_row, threads, control)
        backend = on_gpu or (_ONE_THREAD if is_plain else CpuBackend(Pool(threads, control)))
        return self.expansion.scores(self.space.place(features, backend.pool), backend, backend.pool)

    def to_bytes(self) -> bytes:
        return write_model_file(self)

    @classmethod
    def from_bytes(cls, content: bytes, kernel: KernelFunction | None = None) -> "Model":
        """A callable kernel is not stored, so a model that has one needs it again."""
        model = read_model_file(cls, content)
        check_model(model)
        if model.report.summary.kernel != "callable" or not isinstance(model.expansion, Expansion):
            return model
        if kernel is None:
            raise DataError(
                "The model was trained with a callable kernel. Pass it again: load(path, kernel=...)."
            )
        return replace(model, expansion=model.expansion.with_function(kernel))

    def save(self, path: str | Path) -> None:
        """Replaces the file only once the new one is whole."""
        with replacing(Path(path)) as file:
            file.writelines(file_chunks(self))
