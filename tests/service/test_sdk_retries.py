"""The SDK behind a relay that loses answers, refuses requests and stalls."""

import threading
import time
from contextlib import suppress

import httpx
import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

from cellsvm_client import ApiError, Client, NotFound, WaitTimeout


class Relay:
    def __init__(self, url):
        self.url, self.faults, self.seen, self.over = url, [], [], threading.Event()

    def __call__(self, environ, start_response):
        request, fault = Request(environ), self.faults.pop(0) if self.faults else None
        self.seen.append((time.monotonic(), request.get_data()))
        if isinstance(fault, Response):
            return fault(environ, start_response)
        if fault == "stall":
            self.over.wait()
        kept = {
            name: value
            for name, value in request.headers
            if name in ("Idempotency-Key", "Content-Type", "Accept")
        }
        answer = httpx.request(
            request.method,
            self.url + request.full_path,
            content=request.get_data(),
            headers=kept,
            trust_env=False,
            timeout=60,
        )
        if fault == "lose the answer":
            with suppress(OSError):
                environ["werkzeug.socket"].shutdown(2)
        return Response(answer.content, answer.status_code)(environ, start_response)


@pytest.fixture
def relayed(server):
    listener = make_server("127.0.0.1", 0, relay := Relay(server.url), threaded=True)
    threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
    with Client(f"http://127.0.0.1:{listener.port}", retries=2) as client:
        yield client, relay
    relay.over.set()
    listener.shutdown()


def test_a_request_whose_answer_is_lost_makes_one_thing(relayed, iris, tmp_path):
    client, relay = relayed
    iris.to_csv(tmp_path / "iris.csv", index=False)

    def once(call):
        before = {item.id for items in (client.datasets(), client.jobs(), client.models()) for item in items}
        relay.faults.append("lose the answer")
        made = call()
        assert not relay.faults
        kind = {"dataset": client.datasets, "job": client.jobs, "model": client.models}[made.id.split("_")[0]]
        assert {item.id for item in kind()} - before == {made.id}
        return made

    dataset = once(lambda: client.upload(tmp_path / "iris.csv"))
    assert dataset.rows == 150
    for table in (iris, tmp_path / "iris.csv", dataset):
        model = once(lambda table=table: client.train(table, "species", folds=2)).wait(100)
    model.save(tmp_path / "model")
    once(lambda: client.import_model(tmp_path / "model", "once"))
    selected = once(lambda: model.select(costs={"setosa": {"virginica": 2}}))

    relay.faults.append("lose the answer")
    selected.delete()
    with pytest.raises(NotFound):
        selected.delete()


def test_retry_after_is_obeyed_and_the_whole_body_is_sent_again(relayed, iris, iris_model):
    client, relay = relayed
    model = client.model(iris_model)
    relay.faults += [Response(status=429, headers={"Retry-After": "1"}), Response(status=502)]
    assert len(model.predict(iris)) == 150
    (refused, first), (again, second), (_, third) = relay.seen[-3:]
    assert again - refused >= 1 and first == second == third


@pytest.mark.parametrize(
    ("status", "headers", "attempts"),
    [(503, {}, 3), (500, {}, 1), (422, {}, 1), (429, {"Retry-After": "3600"}, 1)],
)
def test_only_what_may_soon_pass_is_tried_again(relayed, status, headers, attempts):
    client, relay = relayed
    relay.faults += [Response(status=status, headers=headers)] * 5
    with pytest.raises(ApiError) as caught:
        client.model("iris")
    assert (caught.value.status, len(relay.seen)) == (status, attempts)
    assert caught.value.retry_after == (3600 if headers else None)


def test_a_wait_rides_out_faults_and_ends_even_if_the_service_stalls(relayed, server):
    client, relay = relayed
    job = client.job(server.start_long_job()["id"])
    relay.faults += ["lose the answer", "stall"]
    try:
        with pytest.raises(WaitTimeout):
            job.wait(timeout=2)
    finally:
        relay.faults.clear()
        job.cancel()
