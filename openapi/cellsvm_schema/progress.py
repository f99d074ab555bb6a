"""Progress bars on standard error, for the SDK and the command. Work that ends quickly shows none."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

QUIET_SECONDS, REDRAW_SECONDS = 0.3, 0.15
Advance = Callable[[float, str], None]  # how much is done in all, and at which stage

SHARE: dict[str, Any] = {"bar_format": "{l_bar}{bar}| {elapsed}"}
BYTES: dict[str, Any] = {"unit": "B", "unit_scale": True}
ROWS: dict[str, Any] = {"unit": " rows", "unit_scale": True}


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress_bar(is_shown: bool, total: float | None, style: dict[str, Any]) -> Iterator[Advance]:
    if not is_shown:
        yield lambda done, stage: None
        return
    from tqdm.auto import tqdm

    latest, is_over = (0.0, ""), Event()

    def advance(done: float, stage: str) -> None:
        nonlocal latest
        latest = done, stage

    def draw() -> None:
        """On a thread of its own, so that the clock runs while the work says nothing."""
        while not is_over.wait(REDRAW_SECONDS):
            done, stage = latest
            bar.set_description_str(stage, refresh=False)
            bar.update(min(done, total or done) - bar.n)

    with tqdm(total=total, delay=QUIET_SECONDS, leave=False, miniters=0, dynamic_ncols=True, **style) as bar:
        (drawing := Thread(target=draw, daemon=True)).start()
        try:
            yield advance
        finally:
            is_over.set()
            drawing.join()
