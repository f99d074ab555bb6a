import pytest

TABLE = b"a,b\n1,2\n"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://pages.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "pages.example", "Origin": "http://pages.example"},
        {"Host": "localhost", "Origin": "http://localhost:1"},
        {"Host": "127.0.0.1.pages.example:8000"},
    ],
)
def test_a_page_of_another_origin_can_neither_read_nor_change(server, refused, headers):
    refused(server.http.get("/models", headers=headers), 403)
    refused(server.http.post("/datasets", content=TABLE, headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000", "[::1]"])
def test_the_services_own_pages_are_let_in(server, host):
    assert server.http.get("/models", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize(
    ("name", "outside", "inside"),
    [
        ("X-Forwarded-For", "192.0.2.7, 127.0.0.1", "127.0.0.1, ::1"),
        ("X-Real-IP", "2001:db8::1", "::ffff:127.0.0.1"),
        ("X-Forwarded-Host", "models.example", "localhost:8443"),
        ("Forwarded", 'proto=https;For="[2001:db8::1]:4711"', 'for="[::1]:4711";proto=https;by=_proxy'),
    ],
)
def test_without_a_key_what_is_forwarded_from_outside_is_refused(server, refused, name, outside, inside):
    for lines in ([(name, outside)], [(name, outside), (name, inside)]):
        refused(server.http.get("/models", headers=lines), 403, "CELLSVM_API_KEY")
    assert server.http.get("/models", headers={name: inside}).status_code == 200


@pytest.mark.parametrize("key", ["", " "])
def test_it_does_not_start_beyond_loopback_without_a_key(cellsvm, key):
    result = cellsvm("serve", "--host", "0.0.0.0", "--port", 0, "--data-dir", "data", CELLSVM_API_KEY=key)
    assert result.returncode == 1
    assert "CELLSVM_API_KEY" in result.stderr
