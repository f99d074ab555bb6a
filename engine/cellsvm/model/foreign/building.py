"""What the two formats have in common: lines of coefficients and vectors, and the model round them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.errors import DataError
from cellsvm.features.encoder import Encoder
from cellsvm.features.outcomes import Labels, Outcomes
from cellsvm.features.scaling import AS_THEY_ARE
from cellsvm.features.vocabulary import LARGEST_VALUE, Vocabulary
from cellsvm.model import Model
from cellsvm.outputs.kinds import Outputs
from cellsvm.scorers.flat_machine import FlatMachine
from cellsvm.table.libsvm_lines import numbers_of, parse_lines
from cellsvm.table.sparse import FEATURES, LABEL, Entries
from cellsvm.table.spelling import shown
from cellsvm_schema.config import MAX_DEGREE, Scenario
from cellsvm_schema.reading import Reading
from cellsvm_schema.report import Choice, Report, Summary


def numbers_in(words: list[bytes], name: str, count: int) -> Doubles:
    if len(words) != count:
        raise DataError(
            f"Its {name} should have {count:,} value{'s' * (count != 1)}, but has {len(words):,}."
        )
    try:
        numbers = np.array(list(map(float, words)))
    except ValueError:
        numbers = np.full(1, np.nan)
    if not (np.abs(numbers) <= LARGEST_VALUE).all():
        written = shown(b" ".join(words[:5]).decode(errors="replace"))
        raise DataError(f"Its {name} is {written}, but must be finite numbers up to {LARGEST_VALUE:g}.")
    return numbers


def whole_numbers_in(words: list[bytes], name: str, count: int, least: int = 0, most: int = 2**31) -> Ints:
    numbers = numbers_in(words, name, count)
    if (is_bad := (numbers != np.rint(numbers)) | (numbers < least) | (numbers > most)).any():
        raise DataError(
            f"Its {name} has {numbers[is_bad][0]:g}, but takes whole numbers from {least} to {most}."
        )
    return numbers.astype(np.int64)


def degree_in(words: list[bytes]) -> int:
    return int(whole_numbers_in(words, "degree", 1, most=MAX_DEGREE)[0])


@dataclass(frozen=True)
class Vectors:
    entries: Entries
    coefficients: Doubles  # [vectors, as many as each line has]

    @classmethod
    def read(cls, content: bytes, start: int, count: int, per_line: int) -> "Vectors":
        """From the lines at `start` to the end of the file."""
        heads, _, entries = parse_lines(content[start:], content.count(b"\n", 0, start) + 1, per_line)
        if len(heads) != count:
            raise DataError(
                f"It announces {count:,} support vectors, but has {len(heads):,}. It may be cut short."
            )
        words = pc.ascii_split_whitespace(heads)
        numbers = numbers_of(words.flatten())
        if len(numbers) != count * per_line or not (np.abs(numbers) <= LARGEST_VALUE).all():
            raise DataError(f"Each support vector's line must start with {per_line} finite coefficients.")
        return cls(entries, numbers.reshape(count, per_line))


def build_model(
    origin: str,
    scenario: Scenario,
    kernel: Kernel,
    entries: Entries,
    coefficients: SparseRows,
    intercept: Doubles,
    outputs: Outputs,
    classes: list[int] | None = None,
    warnings: tuple[str, ...] = (),
) -> Model:
    if kernel.is_radial and kernel.gamma < 0:
        raise DataError(f"Its gamma is {kernel.gamma:g}, but must not be negative.")
    first_index = int(entries.keys.all())
    vocabulary = Vocabulary(
        np.unique(entries.keys) - first_index, first_index, len(entries.keys) // len(entries.starts) + 1
    )
    vectors = vocabulary.encode(entries, None, range(len(coefficients)))
    labels = None if classes is None else Labels([*sorted(classes)], are_numbers=True)
    outcomes = Outcomes(None if scenario == "one_class" else 0, None, labels, None)
    encoder = Encoder.of_sparse(vocabulary, np.zeros(vocabulary.width, bool), [LABEL, FEATURES], 1, outcomes)
    encoder = replace(encoder, reading=Reading(format="libsvm"))
    summary = Summary(
        scenario=scenario,
        rows=0,
        features=len(vocabulary.columns),
        classes=encoder.classes,
        kernel=kernel.name,
        gamma=None if kernel.name == "linear" else kernel.gamma,
        degree=kernel.degree if kernel.name == "polynomial" else None,
        coef0=kernel.coef0 if kernel.name in ("polynomial", "sigmoid") else None,
        support_vectors=len(vectors),
    )
    reason = "The file holds no training rows, so there is no validation, search or importance to report."
    report = Report(
        summary=summary,
        choices=[Choice(name="imported", value=origin, reason=reason)],
        columns=encoder.inputs,
        rows_without_target=0,
        rows_without_weight=0,
        warnings=list(warnings),
    )
    machine = FlatMachine.of(AS_THEY_ARE, kernel, vectors, coefficients, intercept, None)
    return Model(scenario, encoder, machine, outputs, report, SparseRows.empty(vocabulary.width))
