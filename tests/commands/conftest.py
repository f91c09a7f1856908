import shlex
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from django.test import Client

from portal.commands import following, main, rest_backend, server
from tests.agent.conftest import fleet  # noqa: F401
from tests.planning.conftest import work  # noqa: F401


@dataclass
class Moorage:
    """Runs a command through REST, with Django's test client in place of the network."""

    capsys: object
    losing: list = field(default_factory=list)
    """For each, the next call of this method gets through while its reply does not."""
    between_calls: object = None

    def answer(self, request):
        headers = {
            name: request.headers[name] for name in ("Authorization", "Idempotency-Key") if name in request.headers
        }
        reply = Client().generic(
            request.method, request.url.raw_path.decode(), request.content, "application/json", headers=headers
        )
        if self.between_calls:
            self.between_calls()
        if request.method in self.losing:
            self.losing.remove(request.method)
            raise httpx.ReadTimeout("the reply was lost")
        return httpx.Response(reply.status_code, headers=dict(reply.headers), content=reply.content)

    def __call__(self, line, expect=0):
        name, *arguments = shlex.split(line)
        self.capsys.readouterr()
        code, printed = main.run(name, arguments), self.capsys.readouterr()
        assert code == expect, printed
        return SimpleNamespace(out=printed.out, err=printed.err)


@pytest.fixture
def moorage(admin, capsys, monkeypatch):
    runner = Moorage(capsys)
    mounts = {"http://moorage.test": httpx.MockTransport(runner.answer)}
    monkeypatch.setattr(httpx, "Client", partial(httpx.Client, mounts=mounts))
    monkeypatch.setenv("MOORAGE_URL", "http://moorage.test"), monkeypatch.setenv("MOORAGE_TOKEN", admin.token)
    for module, name in (
        (server, "FIRST_PAUSE_SECONDS"),
        (following, "FIRST_POLL_SECONDS"),
        (rest_backend, "POLL_SECONDS"),
    ):
        monkeypatch.setattr(module, name, 0)
    return runner
