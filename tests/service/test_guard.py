import gzip

import httpx
import pytest

from cellsvm_client import ApiError, Client

KEY = "a-key-that-only-the-tests-know"
TABLE = b"a,b\n1,2\n"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://pages.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "pages.example", "Origin": "http://pages.example"},
        {"Host": "127.0.0.1.pages.example:8000"},
    ],
)
def test_a_page_of_another_origin_can_neither_read_nor_change(server, refused, headers):
    refused(server.http.get("/models", headers=headers), 403)
    refused(server.http.post("/datasets", content=TABLE, headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000", "[::1]"])
def test_the_services_own_pages_are_let_in(server, host):
    assert server.http.get("/models", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_a_body_past_the_limit_is_refused_however_it_travels(server, iris_model, refused):
    large = TABLE + b"1,2\n" * 2**19
    chunked = {"content-type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
    for route in ("/datasets", f"/models/{iris_model}/predict"):
        refused(server.http.post(route, content=large), 413, "2.0MiB")
        refused(server.http.post(route, content=iter([large])), 413, "2.0MiB")
        refused(server.http.post(route, content=gzip.compress(large)), 413)
    refused(server.http.post("/train", content=iter([part, large]), headers=chunked), 413, "2.0MiB")
    refused(server.post_train(gzip.compress(large), target="b"), 413)


def test_with_a_key_only_health_is_open_and_the_key_reaches_no_log(start_server, refused):
    server = start_server("--workers", "0", CELLSVM_API_KEY=KEY)
    refused(server.http.get("/models"), 401, "Bearer")
    refused(server.http.post("/datasets", content=TABLE, headers={"Authorization": f"Bearer {KEY}x"}), 401)
    assert httpx.get(server.url + "/healthz").status_code == 200
    refused(httpx.get(server.url + "/readyz"), 503, "worker")

    by_another_name = {"Authorization": f"Bearer {KEY}", "Host": "models.example"}
    assert server.http.get("/models", headers=by_another_name).status_code == 200
    assert Client(server.url, api_key=KEY).upload(TABLE).rows == 1
    with pytest.raises(ApiError, match="missing or wrong"):
        Client(server.url, api_key="wrong").upload(TABLE)

    assert not any(KEY in " ".join(child.cmdline()) for child in server.children())
    server.stop()
    assert KEY not in server.log


@pytest.mark.parametrize("key", ["", " "])
def test_it_does_not_start_beyond_loopback_without_a_key(cellsvm, key):
    result = cellsvm("serve", "--host", "0.0.0.0", "--port", 0, "--data-dir", "data", CELLSVM_API_KEY=key)
    assert result.returncode == 1
    assert "CELLSVM_API_KEY" in result.stderr
