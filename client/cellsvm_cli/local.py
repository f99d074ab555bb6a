"""What the commands that work in this process share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from cellsvm.core.control import Control
from cellsvm.errors import Cancelled
from cellsvm.model import Model
from cellsvm.model.importing import open_model
from cellsvm.table import read_batches
from cellsvm.table.frames import InPieces
from cellsvm_cli.failure import Failure, on_interrupt
from cellsvm_cli.files import source_of
from cellsvm_schema.progress import ROWS, Advance, on_terminal, progress_bar
from cellsvm_schema.reading import ReadOptions


def model_in(file: str) -> Model:
    if not (Path(file).suffix or Path(file).exists()):
        raise Failure(f"There is no file {file}. For a model in a service, add --url.")
    return open_model(Path(file))


def batches_in(file: Path, options: ReadOptions) -> Iterator[pa.Table]:
    rows = 0
    with progress_bar(on_terminal(), None, ROWS) as advance:
        for batch in read_batches(source_of(file), options):
            advance(rows := rows + len(batch), "reading")
            yield batch


@contextmanager
def rows_for(model: Model, file: Path, options: ReadOptions) -> Iterator[InPieces]:
    with ExitStack() as stack:
        with progress_bar(on_terminal(), None, ROWS) as advance:
            advance(0, "reading")
            rows = stack.enter_context(model.encoder.read_in_pieces(source_of(file), options))
        yield rows


@contextmanager
def interruptible(on_progress: Advance = lambda done, stage: None) -> Iterator[Control]:
    """Ctrl-C reaches only the main thread, so the engine's other threads are told too."""
    control = Control(on_progress)

    def stop() -> None:
        control.cancelled.set()
        raise KeyboardInterrupt

    try:
        with on_interrupt(stop):
            yield control
            control.check()  # a finalizer or a callback from C may have swallowed the interrupt
    except Cancelled:
        raise KeyboardInterrupt from None
