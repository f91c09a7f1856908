"""`moorage import placement` against a stand-in server that fails now and then."""

import json
import threading
from collections import Counter
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from portal.placement import remote
from scheduler.errors import Invalid

REPLY = {
    "versions": [{"max_version": "1.39"}],
    "resource_providers": [],
    "resource_classes": [],
    "traits": ["CUSTOM_A"],
}
HANG_UP = None


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE_SECONDS", 0)


@contextmanager
def service(*statuses):
    """Each path gets these answers in turn, and the last from then on."""
    calls = Counter()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = statuses[min(calls[self.path], len(statuses) - 1)]
            calls[self.path] += 1
            if status is not HANG_UP:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(REPLY).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            with closing(remote.Remote(url, "token", lambda label, total: lambda: None)) as source:
                yield source, calls
        finally:
            server.shutdown()


def test_a_call_that_fails_in_passing_is_made_again():
    with service(503, HANG_UP, 429, 200) as (source, calls):
        assert source.contents().traits == ["CUSTOM_A"]
    assert set(calls.values()) == {4}


@pytest.mark.parametrize(
    ("status", "tries", "cause"),
    [(502, remote.TRIES, "gave 502"), (HANG_UP, remote.TRIES, "failed"), (401, 1, "needs an admin")],
)
def test_a_lasting_failure_is_named(status, tries, cause):
    with service(status) as (source, calls), pytest.raises(Invalid, match=cause):
        source.contents()
    assert calls == {"/": tries}
