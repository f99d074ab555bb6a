"""Runs the compiled code behind sparse rows, weight vectors and imported models."""

import numpy as np
import pyarrow as pa

from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.model import Model
from cellsvm.model.importing import import_model
from cellsvm.solvers.cpu.linear.decoders import SplitDecoder
from cellsvm.solvers.cpu.postings import by_frequency
from cellsvm.table import read_table
from cellsvm.training import check_job, train
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

MODEL = b"""svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 3\ntotal_sv 3\nrho 0 0 0\nlabel 0 1 2
probA -1 -1 -1\nprobB 0 0 0\nnr_sv 1 1 1\nSV\n1 1 1:1 2:1\n-1 1 1:1 3:1\n-1 -1 4:1\n"""
JOBS: list[dict[str, object]] = [
    {"kernel": "linear", "multiclass": "ava", "refit": "full"},
    {"kernel": "gaussian", "loss": "hinge", "cell_size": 40},
]


def warm_up_sparse(training: bool) -> None:
    table = _table()
    check_job(table, Roles(), Config())
    imported = import_model(MODEL)
    imported.predict(table, imported.outputs.extras)
    vectors = SparseRows.of(np.tri(3, dtype=np.float32))  # their own coefficients too
    features, _, numbered = by_frequency(vectors)
    decoder = SplitDecoder.build(features, numbered, vectors, Kernel("gaussian"), common=1)
    decoder.add(vectors, np.zeros((3, 3)))
    for options in JOBS if training else ():
        model = train(table, Roles(), Config.model_validate({**options, "n_jobs": 1}))
        Model.from_bytes(model.to_bytes()).predict(table)


def _table() -> pa.Table:
    return read_table("".join(f"{row % 3} {row % 3 + 1}:1 {row + 4}:0.5\n" for row in range(60)).encode())
