"""A real server with its real Celery worker, through HTTP and websockets."""

import json
import signal
import sqlite3

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.installation import Installation
from tests.parts import eventually, stop


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("live")) as installation:
        installation.serve()
        installation.api.host("host-1", cpus=5000)
        yield installation


def listen(server, query="", token=None, path="events", **options):
    headers = {"Authorization": f"Bearer {token or server.token}"}
    return connect(
        f"ws://127.0.0.1:{server.port}/ws/{path}/?{query}", additional_headers=headers, proxy=None, **options
    )


def receive(socket):
    return json.loads(socket.recv(30))


def revision(server):
    return server.api.get("events/?prefix=none")["revision"]


def new_tenant(server, name):
    server.api.post("projects/", {"name": name})
    server.api.post("users/", {"name": name, "projects": {name: "member"}})
    return server.api.post("tokens/", {"user": name})


def test_a_tenant_watches_their_own_request_get_a_host_they_cannot_see(server):
    token = new_tenant(server, "watcher")["token"]
    with listen(server, "prefix=request/", token) as theirs, listen(server, "prefix=request/") as admins:
        server.api.request("not-theirs")
        server.client(token).request("theirs")
        seen = [receive(theirs)["data"] for _ in range(2)]
        assert [(each["name"], each["status"], each["host"]) for each in seen] == [
            ("theirs", "REQUESTED_NEW", None),
            ("theirs", "SCHEDULED_DEPLOY", None),
        ]
        assert [receive(admins)["data"]["host"] for _ in range(4)][-1] == "host-1"


def test_a_reader_resumes_mid_batch_and_misses_nothing(server):
    start = revision(server)
    server.api.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * 700})
    with listen(server, f"after={start}", max_queue=None) as socket:
        seen = [receive(socket) for _ in range(100)]
    with listen(server, f"after={seen[-1]['revision']}") as socket:
        seen += [receive(socket) for _ in range(1300)]
    assert seen == server.api.all(f"events/?after={start}")


def test_a_revision_that_cannot_be_replayed_says_to_list_again(server):
    with listen(server, "after=99999999") as socket:
        assert receive(socket)["type"] == "relist"
        server.api.post("images/", {"name": "next"})
        assert receive(socket)["data"]["name"] == "next"
    assert server.api.get("events/?after=99999999", 410)["code"] == "relist"


def test_pages_get_a_burst_as_a_few_messages(server):
    with listen(server, f"after={revision(server)}", path="changes") as socket:
        server.api.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * 100})
        assert "request/" in receive(socket)["keys"]


def test_revoking_a_token_closes_its_socket(server):
    token = new_tenant(server, "leaver")
    with listen(server, token=token["token"]) as socket, pytest.raises(ConnectionClosed) as closed:
        server.api.delete(f"tokens/{token['id']}/")
        receive(socket)
    assert closed.value.rcvd.code == 4401


@pytest.mark.parametrize("options", [{"token": "wrong"}, {"origin": "https://elsewhere.example"}, {"path": "unknown"}])
def test_a_socket_is_refused(server, options):
    with pytest.raises(InvalidStatus, match="403"):
        listen(server, **options)


def test_a_chunked_body_is_read(server):
    headers = {"Content-Type": "application/json"}
    assert (
        server.api.send("POST", "/api/v1/images/", content=iter([b'{"name":', b'"c"}']), headers=headers).status_code
        == 201
    )


def test_claims_survive_a_kill_and_the_audit_sees_damage(embedded):
    first = embedded.serve()
    embedded.api.host("h")
    embedded.api.request("r", 3)
    claims = eventually(lambda: embedded.api.all("claims/"))
    stop(first, signal.SIGKILL)
    second = embedded.serve()
    assert embedded.client(embedded.run("token", "admin").stdout.strip()).all("claims/") == claims
    assert embedded.log().count("password") == 1
    stop(second)
    assert (second.returncode, embedded.run("audit").returncode) == (0, 0)

    with sqlite3.connect(embedded.folder / "data/moorage.sqlite3") as database:
        database.execute("UPDATE scheduler_claim SET amount = 5")
    audit = embedded.run("audit")
    assert (audit.returncode, "h is over-allocated" in audit.stdout) == (1, True)
