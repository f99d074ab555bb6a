"""How every cellsvm process logs: one line per event, on standard error."""

import logging


def start_logging(process: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {process}: %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    for package in ("cellsvm_worker", "cellsvm_service"):
        logging.getLogger(package).setLevel(logging.INFO)
