"""Freezes what the installed release stores, with its answers: `python tests/frozen/write.py FOLDER`.

Run it once for each released format, into `tests/frozen/format-N`, and never change that folder again.
It uses only documented interfaces, so that every release can run it. The tests ask the same questions.
"""

import gzip
import json
import os
import pickle
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import joblib
import numpy as np
import pandas as pd
import psutil
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cellsvm

ASKED = 8  # rows of each table, which no model was trained on
METHODS = [
    "predict",
    "decision_function",
    "pairwise_decision_function",
    "score_samples",
    "predict_proba",
    "predict_set",
    "predict_interval",
    "warnings_for",
]
UNPICKLED = ["callable", "libsvm-numbers"]
ATTRIBUTES = ["classes_", "levels_", "offset_", "n_features_in_", "feature_names_in_", "best_params_"]


def gaussian(left, right):
    return np.exp(-0.5 * ((left[:, None] - right[None]) ** 2).sum(axis=2))


def numbers(rows, columns=3):
    X = np.random.default_rng(rows).normal(size=(rows + ASKED, columns)).round(3)
    noise = 0.2 * np.random.default_rng(0).normal(size=len(X))
    return X, (np.sin(2 * X[:, 0]) + X[:, 1] + noise).round(3)


def sparse_numbers(rows):
    random = np.random.default_rng(1)
    X = random.integers(1, 4, (rows + ASKED, 60)) * (random.random((rows + ASKED, 60)) < 0.08)
    return scipy.sparse.csr_matrix(X.astype(float)), (X @ random.normal(size=60)).round(3)


def mixed(rows):
    """Every treatment of a column. The last rows hold unseen categories and a far value."""
    (X, y), random = numbers(rows), np.random.default_rng(2)
    count = len(X)
    words = ["late", "kind", "parcel", "broken", "fast", "cheap", "again", "never", "42"]
    moments = np.datetime64("2020-01-01T00:00:00") + random.integers(0, 10**8, count)
    frame = pd.DataFrame(
        {
            "id": np.arange(count),
            "size": X[:, 0],
            "gappy": np.where(random.random(count) < 0.1, np.nan, X[:, 1]),
            "tiny": X[:, 2] * 1e-60,
            "member": random.random(count) < 0.5,
            "colour": random.choice(np.array(["red", "green", "grün", None]), count),
            "town": [f"town {number}" for number in random.integers(0, 60, count)],
            "brand": [f"brand {number % 28 if number > 7 else -number - 1}" for number in range(count)],
            "bought": np.where(random.random(count) < 0.05, None, moments.astype(str)),
            "constant": 1,
            "review": [" ".join(random.choice(words, random.integers(6, 14))) for _ in range(count)],
        }
    )
    frame.loc[count - 1, ["colour", "town"]] = "violet", "nowhere"
    frame.loc[count - 2, "size"] = 1e4
    return frame, (y + (frame.colour == "red")).to_numpy()


def orders(rows):
    """Telling text, amounts, a pair of categories and customers who return. The last rows are later."""
    (frame, y), random = mixed(rows), np.random.default_rng(4)
    customer, day = random.integers(0, 40, len(y)), np.datetime64("2024-01-01") + np.arange(len(y))
    customer[-1] = 99
    frame = frame[["size", "member", "colour", "review"]].assign(
        customer_id=[f"c{number}" for number in customer],
        day=day.astype(str),
        weight=[f"{kilos} kg" for kilos in random.integers(1, 90, len(y))],
    )
    pair = frame.member ^ (frame.colour == "green")
    return frame, (y + np.sin(customer) + 2 * pair + 2 * frame.review.str.count("broken")).round(3).to_numpy()


def classes(table, count, labels=("low", "middle", "high")):
    X, y = table
    return X, np.array(labels)[np.digitize(y, np.quantile(y, np.arange(1, count) / count))]


def cases():
    """Each name's unfitted estimator and table, and the selection to make of it, if any."""
    c = cellsvm
    small, large, sparse = numbers(60), numbers(150), sparse_numbers(80)
    two, three = classes(small, 2), classes(numbers(75), 3)
    blobs = small[0][:, :2] + 12 * (np.arange(len(small[0])) % 2)[:, None]
    quick = {"grid_size": 3, "C": [0.3, 3]}  # under a huge C, answers depend on the processor's rounding
    fixed = {"gamma": 0.5, "C": 3}
    yield "mixed-classes", c.Classifier(), classes(mixed(200), 3), {"costs": {"low": {"high": 5}}}
    yield "mixed-numbers", c.Regressor(), mixed(200), None
    yield "orders", c.Regressor(cell_size=200), orders(480), None
    yield "order-classes", c.Classifier(), classes(orders(400), 2), None
    yield "product", c.Regressor(kernel="product", cell_size=100), mixed(300), None
    yield "mixed-novelty", c.OneClass(), (mixed(60)[0], None), {"false_alarm_rate": 0.2}
    yield "text", c.Regressor(**quick), (mixed(60)[0][["review"]], small[1]), None
    yield "booleans", c.Classifier(**quick), classes(small, 2, (False, True)), {"probability": 0.7}
    yield "integers", c.Classifier(loss="squared", **quick), classes(small, 3, (3, -1, 20)), None
    for multiclass in ("ava", "ova", "dag"):
        yield multiclass, c.Classifier(loss="hinge", multiclass=multiclass, **fixed), three, None
    for kernel in ("laplace", "matern", "linear", "polynomial"):
        yield kernel, c.Classifier(kernel=kernel, **quick), two, {"threshold": 0.2}
    yield "callable", c.Classifier(kernel=gaussian, **quick), two, None
    yield "unvalidated", c.Classifier(folds=1, scaling="minmax", **fixed), two, None
    yield "learned-space", c.Regressor(feature_weights="learned", **quick), numbers(100, 5), None
    yield "per-fold", c.Regressor(refit="per_fold", loss="epsilon", **quick), small, None
    X, y = numbers(300)
    yield "logarithm", c.Regressor(), (X, np.exp(y)), None
    for cells in ("tree", "voronoi", "overlap", "random", "bootstrap"):
        yield cells, c.Regressor(cells=cells, cell_size=40, **fixed), large, None
    yield "pure-cells", c.Classifier(cells="tree", cell_size=20, **fixed), classes(large, 3), None
    yield "polished", c.Classifier(cells="random", cell_size=30, polish=True, **fixed), two, None
    yield "quantile", c.QuantileRegressor(levels=(0.1, 0.5, 0.9), **quick), small, None
    yield "expectile", c.ExpectileRegressor(levels=(0.7,), **quick), small, None
    guarantee = {"false_alarm_rate": 0.3, "confidence": 0.8}
    neyman_pearson = c.NeymanPearsonClassifier(**guarantee, **quick)
    yield "neyman-pearson", neyman_pearson, classes(large, 2), {"false_alarm_rate": 0.2}
    yield "roc", c.RocClassifier(**fixed), two, {"operating_point": 1}
    yield "one-class", c.OneClass(**guarantee), (large[0], None), {"threshold": 0.01}
    yield "clustering", c.Clustering(), (blobs, None), None
    for rule in ("rnfls", "nfl", "nearest"):
        yield rule, c.FeatureLineClassifier(rule=rule), three, None
    yield "sparse-linear", c.Classifier(kernel="linear", **quick), classes(sparse, 3), None
    yield "sparse-polynomial", c.Classifier(kernel="polynomial", **quick), classes(sparse, 2), None
    yield "sparse-gaussian", c.Regressor(kernel="gaussian", scaling="minmax", **quick), sparse, None
    yield "sparse-cells", c.Regressor(cells="tree", cell_size=30, **fixed), sparse, None


VECTORS = "0.5 1:1 2:-0.5\n-0.25 2:1 3:0.5\n-0.25 1:-1\n"
FOREIGN = {
    "libsvm-votes": "svm_type c_svc\nkernel_type rbf\ngamma 0.5\nnr_class 3\ntotal_sv 3\nrho 0.1 -0.2 0.05\n"
    "label 3 1 2\nprobA -2 -1.5 -3\nprobB 0.1 0 -0.1\nnr_sv 1 1 1\nSV\n"
    "1 0.8 1:1 2:-0.5\n-1 0.6 2:1 3:0.5\n-0.8 -0.6 1:-1\n",
    "libsvm-numbers": "svm_type epsilon_svr\nkernel_type polynomial\ndegree 2\ngamma 0.5\ncoef0 1\n"
    f"nr_class 2\ntotal_sv 3\nrho 0.1\nprobA 0.4\nSV\n{VECTORS}",
    "libsvm-novelty": "svm_type one_class\nkernel_type sigmoid\ngamma 0.5\ncoef0 0.1\nnr_class 2\n"
    f"total_sv 3\nrho 0.1\nSV\n{VECTORS.replace('-0.25', '0.25')}",
    "svmlight": "SVM-light Version V6.02\n0 # kernel type\n3 # kernel parameter -d\n1 # kernel parameter -g\n"
    "1 # kernel parameter -s\n1 # kernel parameter -r\nempty# kernel parameter -u\n"
    "3 # highest feature index\n3 # number of training documents\n4 # number of support vectors plus 1\n"
    f"0.1 # threshold b\n{VECTORS}",
}


def plain(value):
    """As JSON holds it."""

    def of(other):
        return other.model_dump(mode="json") if hasattr(other, "model_dump") else other.tolist()

    return json.loads(json.dumps(value, default=of))


def question(X, y, selection=None):
    kind = "frame" if isinstance(X, pd.DataFrame) else "sparse" if scipy.sparse.issparse(X) else "array"
    rows = X.to_dict("list") if kind == "frame" else X.toarray() if kind == "sparse" else X
    return plain({"kind": kind, "rows": rows, "y": y, "selection": selection})


def rows_of(asked):
    kinds = {"frame": pd.DataFrame, "sparse": scipy.sparse.csr_matrix, "array": np.array}
    return kinds[asked["kind"]](asked["rows"])


def predictions(estimator, asked):
    """What a model refuses to give is left out."""
    found = {}
    for method in METHODS:
        with suppress(AttributeError, ValueError):
            found[method] = getattr(estimator, method)(rows_of(asked))
    assert "predict" in found
    return plain(found)


def answers(estimator, asked):
    X = rows_of(asked)
    found = predictions(estimator, asked) | {"class": type(estimator).__name__, "report": estimator.report_}
    found |= {name: getattr(estimator, name) for name in ATTRIBUTES if hasattr(estimator, name)}
    found["evaluate"] = estimator.evaluate(X, asked["y"])
    found["explain"] = estimator.explain(X[:2], influential_rows=1)
    if asked["selection"]:
        selected = estimator.select(**asked["selection"])
        found["select"] = predictions(selected, asked) | {"validation": selected.report_.validation}
    return plain(found)


def write_json(path, value):
    path.write_bytes(gzip.compress(json.dumps(value).encode(), mtime=0))


def read_json(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def write_estimators(folder):
    """A pickle of each, too, since each kind of model names other classes."""
    folder.mkdir(parents=True)

    def freeze(name, estimator, asked):
        estimator.save(folder / f"{name}.cellsvm")
        loaded = cellsvm.load(folder / f"{name}.cellsvm", kernel=gaussian if name == "callable" else None)
        assert predictions(loaded, asked) == predictions(estimator, asked), name
        record = {"question": asked, "answers": answers(loaded, asked)}
        if name not in UNPICKLED:
            record["parameters"] = plain(estimator.get_params())
            (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(estimator), mtime=0))
        write_json(folder / f"{name}.json.gz", record)

    for name, estimator, (X, y), selection in cases():
        estimator.fit(X[:-ASKED], None if y is None else y[:-ASKED])
        asked = question(X[-ASKED:], None if y is None else y[-ASKED:], selection)
        freeze(name, estimator, asked)
        if name in ("mixed-classes", "booleans", "roc"):
            freeze(f"{name}-selected", estimator.select(**selection), asked | {"selection": None})
    X, y = numbers(0)
    labels = {"libsvm-votes": [1, 2, 3, 1] * 2, "libsvm-numbers": y, "svmlight": [1, -1] * 4}
    for name, text in FOREIGN.items():
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_text(text)
            estimator = cellsvm.load(Path(scratch, name))
        freeze(name, estimator, question(scipy.sparse.csr_matrix(X), labels.get(name)))


def write_containers(folder):
    """Estimators within other objects, as pickle and joblib write them."""
    folder.mkdir()
    X, y = classes(numbers(60), 3)
    pipeline = make_pipeline(StandardScaler(), cellsvm.Classifier(C=3)).fit(X[:-ASKED], y[:-ASKED])
    own_kernel = cellsvm.Classifier(kernel=rbf_kernel, C=1).fit(X[:-ASKED], y[:-ASKED])
    held = {
        "pipeline": pipeline,
        "callable": own_kernel,
        "selected": own_kernel.select(costs={"low": {"high": 5}}),  # the two share most of their model
        "report": own_kernel.report_,
        "clusters": cellsvm.Clustering().fit(X[:-ASKED]),
        "unfitted": cellsvm.Regressor(folds=7),
    }
    asked = question(X[-ASKED:], None)
    found = {name: predictions(held[name], asked) for name in ("pipeline", "callable", "selected")}
    found["labels_"] = plain(held["clusters"].labels_)
    (folder / "protocol-2.pickle").write_bytes(pickle.dumps(held, protocol=2))
    joblib.dump(held, folder / "plain.joblib")
    joblib.dump(held, folder / "compressed.joblib", compress=3)
    write_json(folder / "answers.json.gz", {"question": asked, "answers": found})


@contextmanager
def serving(data_dir, *flags):
    """A client of `cellsvm serve`, and its process."""
    command = [Path(sys.executable).parent / "cellsvm", "serve", "--port", "0", "--data-dir", data_dir]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CELLSVM_")}
    log = data_dir.with_suffix(".log")
    with log.open("w") as file:
        process = psutil.Popen(
            [*command, "--large-job-rows", "500", "--drain-seconds", "0", *flags],
            stdout=file,
            stderr=subprocess.STDOUT,
            env=environment,
        )
    try:
        while not (found := re.search(r"serving at (http://[\d.:]+)", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        with httpx.Client(base_url=f"{found[1]}/api/v1", timeout=280, trust_env=False) as http:
            yield http, process
    finally:
        process.terminate()
        process.wait(60)


def ask(http, request):
    return http.request(**request).raise_for_status().json()


def unowned(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_store(folder, data_dir):
    frame, y = mixed(80)
    shops = frame.assign(kind=classes((frame, y), 2)[1])
    X, y = numbers(600)
    large = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)
    new_shops = json.loads(frame[-ASKED:].drop(columns="tiny").assign(tiny=0).to_json(orient="records"))
    with serving(data_dir) as (http, process):

        def post(path, **arguments):
            return ask(http, {"method": "POST", "url": path, **arguments})

        def job(status="succeeded", wait=250, **request):
            made = post("/jobs", json=request, params={"wait": wait})
            assert not wait or made["status"] == status, made
            return made

        def upload(text):
            return post("/datasets", files={"file": ("table", text.encode())})["id"]

        tables = {
            "shops": upload(shops[:-ASKED].to_csv(index=False, sep=";", decimal=",")),
            "large": upload(large.to_csv(index=False)),
            "sparse": upload("".join(f"{i % 2} {i % 2 + 1}:1 {i + 3}:0.5\n" for i in range(40))),
            "wrong": upload("a,b,c\n1,2,3\n1,2,word\n"),
        }
        on_shops = {"dataset": tables["shops"], "target": "kind", "name": "shops"}
        on_large = {
            "dataset": tables["large"],
            "target": "y",
            "config": {"cells": "tree", "cell_size": 40, "C": 10},
        }
        job(**on_shops)
        job(**on_shops, ignore=["town"], group="brand", config={"kernel": "laplace", "C": 3})
        post("/models/shops@1/select", json={"threshold": 0.2})
        for version in (1, 2):
            http.put("/models/shops/aliases/live", json={"version": version}).raise_for_status()
        job(**on_large, name="large")
        job(dataset=tables["sparse"], name="sparse")
        post("/models", params={"name": "imported"}, content=FOREIGN["libsvm-votes"])
        scoring = {"kind": "predict", "dataset": tables["shops"], "model": "shops@live"}
        scored = job(**scoring, outputs=["probabilities"])
        job("failed", kind="predict", dataset=tables["wrong"], model="large")

        # The worker is stopped once a large job has a plan and a part, so that what follows stays queued.
        worker = next(child for child in process.children(True) if "cellsvm_worker" in child.cmdline())
        unfinished = [job(**on_large, name="large", wait=0)]
        while not list(data_dir.glob("store/work/*/fit_*")):
            time.sleep(0.001)
        worker.suspend()
        unfinished += [job(**on_shops, wait=0), job(**scoring, wait=0)]
        post(f"/jobs/{job(**on_shops, wait=0)['id']}/cancel")

        jobs = [item["id"] for item in http.get("/jobs").json()["items"]]
        unfinished = [item["id"] for item in unfinished]
        paths = ["/datasets", "/models", "/names", f"/jobs/{scored['id']}/result"]
        paths += [f"/jobs/{id}" for id in jobs if id not in unfinished]
        paths += [f"/datasets/{id}/rows" for id in tables.values()]
        paths += [f"/models/shops{end}" for end in ("/versions", "/aliases", "@live", "@1/report", "/schema")]
        requests = [{"method": "GET", "url": path} for path in paths]
        sparse_rows = [{"1": 1, "5": 0.5}, {"2": 1}]
        for ref, rows, outputs in [
            *((f"shops{end}", new_shops, "probabilities") for end in ("", "@1", "@live")),
            ("large", X[:ASKED].tolist(), "intervals"),
            ("sparse", sparse_rows, "scores"),
            ("imported", sparse_rows, "probabilities"),
        ]:
            url = f"/models/{ref}/predict?outputs={outputs}"
            requests.append({"method": "POST", "url": url, "json": {"rows": rows}})
        exchanges = [{"request": request, "answer": ask(http, request)} for request in requests]
        assert http.get(f"/jobs/{unfinished[0]}").json()["status"] == "running"
        with tarfile.open(folder / "store.tar.gz", "w:gz") as archive:
            archive.add(data_dir / "store", "store", filter=unowned)
        worker.kill()
    twins = {"large_job": unfinished[0], "prediction_job": unfinished[2], "scored": scored["id"]}
    write_json(folder / "store.json.gz", {"exchanges": exchanges, "unfinished": unfinished, **twins})


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    write_estimators(destination / "models")
    write_containers(destination / "containers")
    with tempfile.TemporaryDirectory() as temporary:
        write_store(destination, Path(temporary, "data"))
