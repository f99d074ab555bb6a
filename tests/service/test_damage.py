"""A damaged object is named, stops nothing else, and can be deleted."""

import pytest

from cellsvm_schema.resources import PredictionSpec
from cellsvm_worker.errors import Conflict, NotFound
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.state import State
from cellsvm_worker.storage.idempotency import Ticket


def truncate(server, key):
    path = server.data_dir / "store" / key
    content = path.read_bytes()
    path.unlink()
    path.write_bytes(content[:20])


@pytest.fixture
def add_version(server, libsvm_model):
    return lambda name: server.http.post("/models", params={"name": name}, content=libsvm_model).json()["id"]


@pytest.mark.parametrize(
    ("folder", "kind", "field"),
    [
        ("datasets", "datasets", "dataset"),
        ("models", "models", "model"),
        ("jobs", "jobs", "id"),
        ("outcomes", "jobs", "id"),
    ],
)
def test_a_list_names_a_damaged_record_and_delete_removes_it(server, iris, refused, folder, kind, field):
    damaged = server.train(iris, {"C": 1, "gamma": 1}, target="species")[field]
    others = server.http.get(f"/{kind}?limit=2").json()["items"][1:]
    truncate(server, f"{folder}/{damaged}")
    page = server.http.get(f"/{kind}?limit=2").json()
    assert (page["damaged"], page["items"]) == ([damaged], others)
    refused(server.http.get(f"/{kind}/{damaged}"), 500, damaged, "damaged")
    assert server.http.delete(f"/{kind}/{damaged}").status_code == 204
    refused(server.http.get(f"/{kind}/{damaged}"), 404)
    assert server.http.get(f"/{kind}").json()["damaged"] == []


@pytest.mark.parametrize("folder", ["open-jobs", "outcomes"])
def test_an_unfinished_job_with_a_damaged_record_can_be_deleted(server, refused, eventually, folder):
    job = server.start_long_job()
    (server.data_dir / "store" / folder / job["id"]).write_bytes(b"{")
    assert server.http.delete(f"/jobs/{job['id']}").status_code == 204
    refused(server.http.get(f"/jobs/{job['id']}"), 404)
    eventually(lambda: not server.http.get("/workers").json()["items"][0]["job"])
    assert server.http.delete(f"/datasets/{job['dataset']}").status_code == 204


def test_a_damaged_version_stops_no_job_and_its_number_is_not_used_again(server, iris, add_version, refused):
    first, second = add_version("torn"), add_version("torn")
    truncate(server, "names/torn/2")
    refused(server.http.get("/models/torn"), 500, "damaged")  # rather than an older version in silence
    assert server.http.get("/names").json()["damaged"] == ["torn"]
    third = server.train(iris, target="species", name="torn")["model"]
    page = server.http.get("/models/torn/versions").json()
    assert ([item["id"] for item in page["items"]], page["damaged"]) == ([third, first], ["2"])
    for ref in ("torn@3", "torn"):
        assert server.http.delete(f"/models/{ref}").status_code == 204
    refused(server.http.get(f"/models/{second}"), 404)
    assert server.http.get("/models/torn").json()["id"] == first
    assert server.http.get(f"/models/{add_version('torn')}").json()["version"] == 4


def test_a_damaged_alias_can_be_moved_or_deleted(server, add_version):
    add_version("aliased")
    for alias in ("moved", "removed", "sound"):
        server.http.put(f"/models/aliased/aliases/{alias}", json={"version": 1})
    for alias in ("moved", "removed"):
        truncate(server, f"aliases/aliased/{alias}/1")
    assert server.http.get("/models/aliased/aliases").json()["damaged"] == ["moved", "removed"]
    assert server.http.put("/models/aliased/aliases/moved", json={"version": 1}).status_code == 200
    assert server.http.delete("/models/aliased/aliases/removed").status_code == 204
    page = server.http.get("/models/aliased/aliases").json()
    assert ([item["alias"] for item in page["items"]], page["damaged"]) == (["moved", "sound"], [])
    history = server.http.get("/models/aliased/aliases/moved/history").json()
    assert ([item["version"] for item in history["items"]], history["damaged"]) == ([1], ["1"])


def test_the_command_names_a_damaged_model_and_deletes_it(server, add_version, cellsvm):
    truncate(server, f"models/{(model_id := add_version('listed'))}")
    listed = cellsvm("models", "list", CELLSVM_URL=server.url)
    assert (listed.returncode, f"{model_id} is left out" in listed.stderr) == (0, True)
    assert cellsvm("models", "delete", "listed@1", CELLSVM_URL=server.url).returncode == 0
    assert server.http.get(f"/models/{model_id}").status_code == 404


def test_a_damaged_model_file_is_not_sent(server, add_version, refused):
    path = server.data_dir / "store/model-files" / f"{(model_id := add_version('flipped'))}.cellsvm"
    content = path.read_bytes()
    path.write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    refused(server.http.get("/models/flipped/file"), 500, model_id, "damaged")
    assert server.http.delete("/models/flipped").status_code == 204


@pytest.mark.parametrize("interrupted", ["submission", "deletion"])
def test_a_prediction_job_and_the_deletion_of_its_model_never_both_succeed(
    server, iris, monkeypatch, interrupted
):
    """Each is run in the gap between the other's check and its write."""
    trained = server.train(iris, {"C": 1, "gamma": 1}, target="species")
    redis_url = server.child("cellsvm_service").environ()["CELLSVM_REDIS_URL"]
    state = State(WorkerSettings(data_dir=server.data_dir, redis_url=redis_url))
    spec = PredictionSpec(kind="predict", dataset=trained["dataset"], model=trained["model"])

    def submit():
        return state.jobs.submit(spec, Ticket(state.store, "job", None, bytes))

    def delete():
        return state.models.delete(spec.model, state.jobs.refuse_if_needed)

    def before(owner, name, action):
        def both(*arguments):
            monkeypatch.undo()
            action()
            return getattr(owner, name)(*arguments)

        monkeypatch.setattr(owner, name, both)

    if interrupted == "submission":
        before(state.ledger, "open", delete)
        others = set(state.ledger.open_ids())
        with pytest.raises(NotFound, match=spec.model):
            submit()
        assert set(state.ledger.open_ids()) <= others
    else:
        with server.paused_worker():
            before(state.store, "delete", submit)
            with pytest.raises(Conflict, match="still needs"):
                delete()
        assert server.job(state.jobs.page(1, None).items[0].id, wait=100)["status"] == "succeeded"
