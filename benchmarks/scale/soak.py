"""Run many jobs of every kind on one service, and fail unless memory, descriptors and Redis stay flat."""

import sys
from argparse import ArgumentParser
from collections import defaultdict
from statistics import median

from benchmarks.markdown import header, line, yes
from benchmarks.scale.generated import generate
from benchmarks.scale.service import Service, serving

LARGE_ROWS = 4000
CONFIGS = [
    '{"cell_size": 250}',
    "{}",
    '{"loss": "hinge", "cell_size": 250}',
    '{"scenario": "roc", "cell_size": 250}',
]
ALLOWED_SHARE, ALLOWED_UNITS = 0.05, 4  # of growth from the second quarter to the last


def one_round(service: Service, turn: int) -> None:
    """Four jobs: a large and a small training at once, a prediction job, and one that is cancelled."""
    config, jobs = CONFIGS[turn % len(CONFIGS)], []
    for rows in (LARGE_ROWS, 300, LARGE_ROWS):
        csv = generate(rows, turn).to_pandas().to_csv(index=False).encode()
        jobs.append(
            service.call("POST", "/train", files={"file": csv}, data={"target": "y", "config": config})
        )
    service.http.post(f"/jobs/{jobs[2]['id']}/cancel")
    large, small = map(service.ended, jobs[:2])
    scored, _ = service.run(json={"kind": "predict", "dataset": large["dataset"], "model": large["model"]})
    service.call("GET", f"/jobs/{scored['id']}/result")
    for job in (large, small):
        service.error_of(job["model"], generate(500, 0).to_pandas())


def measure(service: Service) -> dict[str, float]:
    found: dict[str, float] = defaultdict(float)
    for kind, process in service.processes():
        found[f"{kind}: MB"] += process.memory_info().rss / 1e6
        found[f"{kind}: open files"] += process.num_fds()
        found[f"{kind}: threads"] += process.num_threads()
    found["store: temporary files"] = sum(
        len(list(service.folder.glob(f"store/{top}/*"))) for top in ("work", "drafts")
    )
    return found


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.scale.soak", description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    rounds = max(parser.parse_args().jobs // 4, 4)
    # A cache that is full within the first quarter, since filling it is no leak.
    with serving(
        2, "--threads", "1", "--large-job-rows", str(LARGE_ROWS), "--model-cache-size", "8MB"
    ) as service:
        history = []
        for turn in range(1, rounds + 1):
            one_round(service, turn)
            history.append(measure(service))
    print(header(f"{4 * rounds} jobs, median by quarter", "first", "second", "third", "last", "flat"))
    are_flat = []
    for name in history[0]:
        quarters = [
            median(found[name] for found in history[at * rounds // 4 : (at + 1) * rounds // 4])
            for at in range(4)
        ]
        are_flat.append(quarters[3] <= quarters[1] * (1 + ALLOWED_SHARE) + ALLOWED_UNITS)
        print(line(name, *quarters, yes(are_flat[-1])))
    return int(not all(are_flat))


if __name__ == "__main__":
    sys.exit(main())
