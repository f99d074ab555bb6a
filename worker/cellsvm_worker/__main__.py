"""The worker as `cellsvm serve` starts it."""

import sys

from cellsvm.errors import CellsvmError
from cellsvm_worker.settings import Settings
from cellsvm_worker.worker import work

settings = Settings()
try:
    work(settings, settings.workers)
except CellsvmError as error:
    sys.exit(str(error))
