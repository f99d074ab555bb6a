"""`cellsvm serve --demo`: train over HTTP on Fisher's irises, which scikit-learn ships."""

import json
import os
import shlex
import time

from cellsvm_client import Client
from cellsvm_schema.resources import API_PREFIX

FEATURES = ("sepal_length", "sepal_width", "petal_length", "petal_width")
HELD_OUT_EVERY = 5


def run_demo(url: str) -> None:
    from sklearn.datasets import load_iris

    iris = load_iris()
    rows = [dict(zip(FEATURES, values, strict=True)) for values in iris.data.tolist()]
    species = iris.target_names[iris.target].tolist()
    training = [row | {"species": species[i]} for i, row in enumerate(rows) if i % HELD_OUT_EVERY]
    with Client(url, progress=False) as client:
        started = time.perf_counter()
        job = client.train(training, target="species", name="demo-iris")
        model = job.wait()
        seconds = time.perf_counter() - started
        predicted = model.predict(rows[::HELD_OUT_EVERY])
        client.delete_dataset(job.info.dataset)
    right = sum(guess == truth for guess, truth in zip(predicted, species[::HELD_OUT_EVERY], strict=True))
    address = f"{url}{API_PREFIX}/models/demo-iris/predict?outputs=probabilities"
    key = ' -H "Authorization: Bearer $CELLSVM_API_KEY"' if os.environ.get("CELLSVM_API_KEY") else ""
    print(
        f"Trained demo-iris on {len(training)} flowers in {seconds:.2f} s. "
        f"It is right about {right} of {len(predicted)} that it has not seen. Try it:\n\n"
        f"curl {shlex.quote(address)}{key} -d {shlex.quote(json.dumps({'rows': rows[:1]}))}\n",
        flush=True,
    )
