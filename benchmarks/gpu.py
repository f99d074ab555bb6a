"""Runs the device tests and the GPU benchmarks, each beside the CPU. It needs only the engine's dependencies.

Every step has a process of its own and a time limit, so one that fails or hangs does not stop the rest.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
# Each benchmark's target on an H100, and what it is compared with.
BENCHMARKS = {
    "grid": ("0.15 s", "cpu"),
    "defaults": ("2 s", "cpu"),
    "cell-grid": ("10 s, 4x the CPU", "cpu"),
    "prediction": ("100 billion pairs a second", "cpu"),
    "xrfm": ("4x xRFM, error no higher", "xrfm"),
}
EXTRAS = {"cell-grid-hinge": ("10 s, 4x the CPU", "cpu")}
STEPS = ["start", "tests", *BENCHMARKS]


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add(
        "folder",
        type=Path,
        nargs="?",
        help="holds covtype.{train,test}.csv.gz; without it, rows are generated",
    )
    add("--only", nargs="+", choices=[*STEPS, *EXTRAS], default=STEPS, help="default: %(default)s")
    add("--max-rows", type=int, default=464_810, metavar="N", help="use at most N rows")
    add("--step-seconds", type=float, default=240, metavar="S", help="stop a step after S seconds")
    options = parser.parse_args()
    paths = [ROOT, ROOT / "engine", ROOT / "openapi", *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))  # so that cellsvm need not be installed
    failed: list[str] = []

    def step(title: str, *arguments: object) -> bool:
        print(f"\n## {title}", flush=True)
        command = [sys.executable, "-u", "-m", *map(str, arguments)]
        try:
            subprocess.run(command, cwd=ROOT, check=True, timeout=options.step_seconds)
        except subprocess.SubprocessError as error:
            print(f"FAILED: {error}", flush=True)
            failed.append(title)
        return title not in failed

    chosen = {name: each for name, each in (BENCHMARKS | EXTRAS).items() if name in options.only}
    with TemporaryDirectory() as scratch:
        work = "benchmarks.gpu_steps", scratch
        if "start" in options.only:
            step("start", *work, "start")
        if "tests" in options.only:
            step("tests", "unittest", "tests/cuda/on_device.py")
        if chosen and step(
            "rows", *work, "rows", options.max_rows, options.folder.resolve() if options.folder else ""
        ):
            # The GPU's figures come first, in case the run is cut short.
            sides = [(name, "cuda") for name in chosen] + [(name, peer) for name, (_, peer) in chosen.items()]
            for name, side in sides:
                step(f"{name}, {side}", *work, name, side)
        print("\n| work | target | GPU | beside it | times faster |\n|---|---|---|---|---|")
        for name, (target, peer) in chosen.items():
            files = [Path(scratch, f"{name}-{side}.json") for side in ("cuda", peer)]
            ours, theirs = (json.loads(file.read_text()) if file.exists() else {} for file in files)
            texts = [each.get("text", "failed") for each in (ours, theirs)]
            ratio = f"{theirs['seconds'] / ours['seconds']:.1f}" if ours and theirs else ""
            print(f"| {name} | {target} | {texts[0]} | {peer}: {texts[1]} | {ratio} |")
    if failed:
        print(f"\nFAILED: {'; '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
