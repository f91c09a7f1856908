"""Two machines' worth of processes on one PostgreSQL and one Redis, each of which is taken away in turn."""

import json
import signal
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests import parts
from tests.installation import Installation
from tests.parts import eventually

DATABASE_PASSWORD = "the-database-password"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with parts.postgres() as postgres, parts.redis() as redis:
        database = postgres.new_database().replace("@", f":{DATABASE_PASSWORD}@")
        shared = {"DATABASE_URL": database, "REDIS_URL": redis.url, "LOG_LEVEL": "debug"}
        with (
            Installation(tmp_path_factory.mktemp("one"), **shared) as one,
            Installation(tmp_path_factory.mktemp("two"), **shared) as two,
        ):
            one.serve("web")
            one.start("worker"), one.start("beat")
            two.serve("web", "--workers", 2)
            two.api = two.client(one.token)
            one.api.host("big", cpus=10_000)
            password = (one.folder / "data/admin_password").read_text().strip()
            yield SimpleNamespace(
                one=one, two=two, postgres=postgres, redis=redis, database=database, password=password
            )


def listen(machine, token, query=""):
    headers = {"Authorization": f"Bearer {token}"}
    return connect(f"ws://127.0.0.1:{machine.port}/ws/events/?{query}", additional_headers=headers, proxy=None)


def log_in(site):
    browser = httpx.Client(trust_env=False, timeout=60)
    browser.get(f"{site.one.url}/login/")
    form = {"username": "admin", "password": site.password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    assert browser.post(f"{site.one.url}/login/", data=form).status_code == 302
    return browser


def place_and_hear(site, name):
    with listen(site.one, site.one.token, "prefix=request/") as events:
        site.two.api.request(name)
        heard = [json.loads(events.recv(90))["data"]["status"] for _ in range(2)]
    assert heard == ["REQUESTED_NEW", "SCHEDULED_DEPLOY"]


def test_a_login_and_a_write_on_one_machine_hold_on_the_other(site):
    assert log_in(site).get(f"{site.two.url}/api/v1/hosts/").status_code == 200
    place_and_hear(site, "first")


def test_with_redis_away_writes_are_stored_placed_and_announced(site):
    site.redis.stop(signal.SIGKILL)
    try:
        place_and_hear(site, "without-redis")
    finally:
        site.redis.start()


def test_with_the_database_away_every_way_in_says_to_retry(site):
    browser, url = log_in(site), site.one.url
    site.postgres.stop(signal.SIGQUIT)
    try:
        replies = [
            site.one.api.call("POST", "requests/", {"resources": {"VCPU": 1}}),
            site.one.api.call("GET", "/placement/traits", headers={"X-Auth-Token": site.one.token}),
            site.one.api.call("GET", "/metrics"),
            *(browser.get(url + path) for path in ("/", "/hosts/", "/readyz")),
        ]
        alive = browser.get(f"{url}/healthz", headers={"Host": "a-name-that-is-not-allowed"})
    finally:
        site.postgres.start()
    assert [(reply.status_code, reply.headers.get("Retry-After")) for reply in replies] == [(503, "2")] * 6
    assert alive.status_code == browser.get(f"{url}/readyz").status_code == 200
    place_and_hear(site, "afterwards")


def test_with_the_database_away_open_pages_are_told_and_a_form_can_be_sent_again(site):
    browser, url = log_in(site), site.one.url
    cookie = {"Cookie": f"sessionid={browser.cookies['sessionid']}"}
    form = {"name": "typed", "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    with connect(f"ws://127.0.0.1:{site.one.port}/ws/changes/", additional_headers=cookie, proxy=None) as socket:

        def stalled():
            socket.send("ping")
            return json.loads(socket.recv(10)).get("stalled")

        # A socket that is still catching up from the database would be closed instead.
        for name in ("caught-up", "following"):
            key = f"image/{site.one.api.post('images/', {'name': name})['id']}"
            while key not in json.loads(socket.recv(10))["keys"]:
                pass
        assert not stalled()
        site.postgres.stop()
        try:
            eventually(stalled)
            page = browser.post(f"{url}/images/new/", data=form)
            dialog = browser.post(f"{url}/images/new/", data=form, headers={"HX-Request": "true"})
        finally:
            site.postgres.start()
        eventually(lambda: not stalled())
    assert "Reload this page to send it again" in page.text
    assert (dialog.status_code, dialog.text) == (503, "The database is not answering. Try again shortly.")


def test_a_service_that_starts_while_the_database_is_away_waits_for_it_and_a_command_does_not(site):
    site.postgres.stop()
    try:
        service, audit = site.one.start("prepare"), site.one.run("audit")
        eventually(lambda: "The database did not answer. Trying for" in site.one.log())
    finally:
        site.postgres.start()
    assert (audit.returncode, service.wait(30)) == (1, 0)
    assert "The database did not answer" in audit.stderr
    site.one.processes.remove(service)


def test_a_query_with_raw_bytes_is_refused_plainly(site):
    with socket.create_connection(("127.0.0.1", site.one.port)) as raw:
        raw.sendall(b"GET /api/v1/hosts/?name=\xff\xfe HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert raw.recv(12) in (b"HTTP/1.1 400", b"HTTP/1.1 401")


def test_sigterm_lets_a_call_finish_closes_sockets_and_exits_0(site):
    one = site.one
    with psycopg.connect(site.database) as blocker, ThreadPoolExecutor() as pool, listen(one, one.token) as events:
        blocker.execute("SELECT 1 FROM scheduler_ledger FOR UPDATE")
        call = pool.submit(one.api.host, "in-flight")
        eventually(lambda: blocker.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        time.sleep(0.5)
        for process in one.processes:
            process.terminate()
        with pytest.raises(ConnectionClosed, match="1012"):
            events.recv(30)
        blocker.rollback()
        assert call.result()["name"] == "in-flight"
    assert [process.wait(60) for process in one.processes] == [0, 0, 0]
    assert site.two.api.get("hosts/in-flight/")


def test_logs_are_json_with_no_secret_and_the_data_folder_is_private(site):
    token = site.two.api.post("tokens/", {})["token"]
    reply = site.two.client(token).call("GET", "hosts/?name=a-query-stays-out")
    eventually(lambda: reply.headers["X-Request-ID"] in site.two.log())
    entries = [json.loads(line) for line in site.two.log().splitlines() if line.startswith("{")]
    [entry] = [each for each in entries if each.get("request_id") == reply.headers["X-Request-ID"]]
    assert (entry["method"], entry["path"], entry["status"]) == ("GET", "/api/v1/hosts/", 200)

    data, logs = site.one.folder / "data", site.one.log() + site.two.log()
    secrets = [token, site.one.token, site.password, DATABASE_PASSWORD, (data / "secret_key").read_text()]
    assert [secret for secret in [*secrets, "a-query-stays-out"] if secret in logs] == []
    assert {stat.S_IMODE(path.stat().st_mode) for path in [data, *data.iterdir()]} == {0o700, 0o600}
