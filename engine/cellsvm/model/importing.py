"""A model from a file that somebody else made. Nothing in it is trusted."""

from collections.abc import Sequence
from pathlib import Path

from cellsvm.core.kernel import KernelFunction
from cellsvm.core.lazy_records import Bytes, ByteSource, Span
from cellsvm.core.record_file import open_file, read_model_file
from cellsvm.core.resources import free_memory
from cellsvm.errors import LimitError, ModelFileError
from cellsvm.model import Model
from cellsvm.model.foreign import read_foreign_model
from cellsvm.table.content import Content


def import_model(content: Content, most_at_once: int | None = None) -> Model:
    """Raises ModelFileError unless the content is a model that is safe to predict with.

    The cells of a file above `most_at_once` bytes stay in it, so it must last as long as the model.
    """
    source = ByteSource.at(content) if isinstance(content, Path) else ByteSource.of(content)
    if most_at_once is None or source.size <= most_at_once:
        whole = content.read_bytes() if isinstance(content, Path) else content
        model = read_foreign_model(whole) or read_model_file(Model, whole)
    else:
        model = _open_in_pieces(source, most_at_once)
    model.check()
    if model.scorer.needs_function:
        raise ModelFileError("The model's kernel is a Python function, so only the library can use it.")
    if model.nbytes > free_memory():
        raise LimitError(f"The model needs {model.nbytes:,} bytes of memory, which is more than is free.")
    return model


def open_model(path: Path, kernel: KernelFunction | None = None) -> Model:
    """From a local file in any of the formats."""
    content = path.read_bytes()
    return read_foreign_model(content) or Model.from_bytes(content, kernel)


def _open_in_pieces(source: ByteSource, most: int) -> Model:
    too_large = LimitError(
        f"More than {most:,} bytes of this model would have to be read in one piece, which is the limit. "
        "Only a cellsvm model with many cells is read in smaller ones. Raise --max-batch-size."
    )

    def read(spans: Sequence[Span]) -> Sequence[Bytes]:
        if any(stop - start > most for start, stop in spans):
            raise too_large
        return source.read(spans)

    if source.read([(8, 9)])[0] != b"{":  # where a safetensors header starts
        raise too_large
    return open_file(Model, ByteSource(source.size, read), room=0)
