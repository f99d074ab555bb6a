import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "12")  # for each operation
SEED = os.environ.get("FUZZ_SEED", "0")

# Most requests name things that exist, or they would all end at a 404.
CONFIG = """
[checks]
enabled = false
not_a_server_error.enabled = true
response_schema_conformance.enabled = true

[dictionaries.models]
values = ["iris", "iris@1", "iris@live", "width"]
[dictionaries.names]
values = ["iris", "width"]
[dictionaries.datasets]
values = ["{dataset}"]
[dictionaries.jobs]
values = ["{job}"]

[parameters]
"path.ref" = {{ dictionary = "models", probability = 0.8 }}
"path.name" = {{ dictionary = "names", probability = 0.8 }}
"path.job_id" = {{ dictionary = "jobs", probability = 0.8 }}
"path.dataset_id" = {{ dictionary = "datasets", probability = 0.8 }}
"body.dataset" = {{ dictionary = "datasets", probability = 0.8 }}
"query.wait" = 0

# Its schema is that of the whole stream, which schemathesis would hold against each event.
[[operations]]
include-operation-id = "follow_job"
checks.response_schema_conformance.enabled = false
"""


def test_schemathesis_finds_no_server_error(start_server, iris, tmp_path):
    server = start_server()
    job = server.train(iris, target="species", name="iris")
    server.train(iris, target="petal_width", name="width")
    server.http.put("/models/iris/aliases/live", json={"version": 1}).raise_for_status()
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(dataset=job["dataset"], job=job["id"]))
    command = [Path(sys.executable).parent / "schemathesis", "run", server.url + "/openapi.json"]
    command += ["--phases", "examples,fuzzing"]
    command += ["--seed", SEED, "--max-examples", EXAMPLES, "--request-timeout", "120", "--no-shrink"]
    for deleting in ("--exclude-method", "--include-method"):  # last, since it takes those things away
        result = subprocess.run([*command, deleting, "DELETE"], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-8000:] + result.stderr + server.log[-4000:]
    assert "Traceback" not in server.log
    assert '/predict 422"' in server.log
