"""Runs in every process of a test's service, and lets the test hold one just before it stores an object.

So a test can kill, cancel or damage at an exact point of a job, however slow the test itself is.
"""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

GATE = Path(os.environ["TEST_GATE"])  # while it exists, it holds a pattern of keys


def is_held(target):
    with suppress(FileNotFoundError):
        return re.search(GATE.read_text(), str(target))
    return False


def link_when_let(source, target, link=os.link):
    if is_held(target):
        GATE.with_name(f"held-{os.getpid()}").touch()
        while is_held(target):
            time.sleep(0.01)
    link(source, target)


os.link = link_when_let
