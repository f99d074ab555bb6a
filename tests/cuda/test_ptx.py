import re
from types import SimpleNamespace

import pytest

pytest.importorskip("numba_cuda")

from numba import cuda

from cellsvm.solvers.cuda.device import FAST_MATH, REGISTERS, signature

MOST_SHARED_BYTES = 48 * 1024


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)], ids=str)
@pytest.mark.parametrize("program", FAST_MATH, ids=lambda program: program.__name__)
def test_every_kernel_compiles_to_ptx_and_assembles(program, capability, monkeypatch):
    from cuda.core import Linker, LinkerOptions, ObjectCode

    # numba asks the driver what to compile a device function for, even when it has been told.
    device = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    architecture = "sm_{}{}".format(*capability)
    ptx, _ = cuda.compile_ptx(program, signature(program), cc=capability, fastmath=FAST_MATH[program])
    assert f".target {architecture}" in ptx
    assert ".local" not in ptx, "an array has left the registers"
    assert "call.uni" not in ptx, "a function was not inlined"
    assert sum(map(int, re.findall(r"\.shared .*\[(\d+)\]", ptx))) <= MOST_SHARED_BYTES
    linking = LinkerOptions(arch=architecture, max_register_count=REGISTERS)
    assert Linker(ObjectCode.from_ptx(ptx.encode()), options=linking).link("cubin").code
