"""Each feature through the library, HTTP, the SDK and the command, on few rows and on many."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from subprocess import run
from typing import Any

import pandas as pd
import psutil

from benchmarks.data import TARGET
from benchmarks.markdown import header, line
from benchmarks.scale.service import COMMAND, Service, serving
from cellsvm import Classifier, Regressor
from cellsvm_client import Client

TABLES = {"everyday/coupons": Classifier, "text/airlines": Classifier, "dated/melbourne": Regressor}
TRAINED, PREDICTED, EXPLAINED = (500, 3000), (100, 20_000), (10, 200)


def features(folder: Path, scratch: Path) -> None:
    """The library and the SDK get a frame, and the others a CSV file."""
    warnings.simplefilter("ignore")
    with serving(1) as service, Client(service.url, progress=False) as client:
        for name, kind in TABLES.items():
            print("\n" + header(f"{name}, CPU ms", "rows", "library", "HTTP", "SDK", "command"))
            table = pd.read_csv(folder / f"{name}.train.csv.gz")
            for feature, count, *ways in _cases(service, client, table, kind, scratch):
                print(line(feature, count, *(_cpu_ms(way) if way else "" for way in ways)), flush=True)


def _cases(
    service: Service, client: Client, table: pd.DataFrame, kind: Any, scratch: Path
) -> Iterator[tuple[Any, ...]]:
    file, saved = scratch / "rows.csv", scratch / "saved.parquet"

    def samples(counts: tuple[int, int], source: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
        for count in counts:
            rows = source.sample(count, replace=count > len(source), random_state=0)
            rows.to_csv(file, index=False)
            yield count, rows

    def fitted(rows: pd.DataFrame) -> Any:
        return kind().fit(rows.drop(columns=TARGET), rows[TARGET])

    def command(words: str) -> Callable[[], object]:
        must_succeed = "promote" not in words  # which fails if few rows leave the verdict unclear
        return partial(run, [COMMAND, *words.split()], cwd=scratch, check=must_succeed, capture_output=True)

    def http(method: str, path: str) -> Callable[[], object]:
        content = file.read_bytes() if method == "POST" else None
        return lambda: service.http.request(method, path, content=content).raise_for_status()

    def anew(promote: Callable[[], object]) -> Callable[[], object]:
        return lambda: (live.set_alias("live"), promote())

    past, future, name = table[: TRAINED[1]], table[TRAINED[1] :], f"model-{len(table)}"
    (model := fitted(past)).save(scratch / "model")
    (older := fitted(past[: TRAINED[0]])).save(scratch / "older")
    live = client.train(past[: TRAINED[0]], TARGET, name=name).wait()
    served = client.import_model(scratch / "model", name)
    served.compare(live, future[:100])  # loads both
    path, url = f"/models/{served.id}", f"--url {service.url}"

    for count, rows in samples(TRAINED, past):
        job = partial(service.run, files={"file": file.read_bytes()})
        yield (
            *("train", count, partial(fitted, rows), partial(job, "/train", data={"target": TARGET})),
            lambda rows=rows: client.train(rows, TARGET).wait(),
            command(f"train {file} --target {TARGET} -o trained"),
        )
        yield (
            *("retrain", count, None, partial(job, f"/models/{live.id}/retrain")),
            lambda rows=rows: live.retrain(rows).wait(),
            command(f"retrain {live.id} {file} {url}"),
        )
    for count, rows in samples(PREDICTED, future):
        for feature in ("predict", "drift"):
            yield (
                *(feature, count, partial(getattr(model, feature), rows), http("POST", f"{path}/{feature}")),
                *(partial(getattr(served, feature), rows), command(f"{feature} model {file}")),
            )
        yield (
            *("keep", count, None, http("POST", f"{path}/predict?keep=*")),
            *(partial(served.predict_with, [], rows, keep=["*"]), command(f"predict model {file} --keep *")),
        )
        yield (
            *("compare", count, partial(model.compare, older, rows)),
            *(http("POST", f"{path}/compare?with={live.id}"), partial(served.compare, live, rows)),
            command(f"compare model {file} --with older"),
        )
        yield (
            *("promote", count, None, anew(http("POST", f"{path}/promote?alias=live"))),
            anew(partial(served.promote, "live", rows)),
            anew(command(f"models promote {served.id} live --if-better-on {file} {url}")),
        )
        dataset = client.upload(file).id
        yield (
            *("download", count, None, http("GET", f"/datasets/{dataset}/file")),
            partial(client.download_dataset, dataset, saved),
            command(f"datasets download {dataset} -o {saved} {url}"),
        )
    for count, rows in samples(EXPLAINED, future):
        yield (
            *("explain", count, partial(model.explain, rows), http("POST", f"{path}/explain")),
            *(partial(served.explain, rows), command(f"explain model {file}")),
        )
        spec = {"kind": "predict", "dataset": client.upload(file).id, "model": served.id}
        yield (
            *("reasons", count, None, partial(service.run, json=spec | {"outputs": ["reasons"]})),
            partial(served.predict_to, saved, rows, outputs=["reasons"]),
            command(f"predict model {file} --outputs reasons"),
        )


def _cpu_ms(work: Callable[[], object]) -> int:
    """Of this process and all below it, in ticks of 10 ms."""

    def used() -> float:
        own = psutil.Process()
        return sum(sum(each.cpu_times()[:4]) for each in [own, *own.children(recursive=True)])

    before = used()
    work()
    return round(1000 * (used() - before))
