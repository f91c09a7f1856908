import asyncio

import pytest

from portal.notices import collector, deliveries, messages
from tests.leases.conftest import book, clock, go_to  # noqa: F401
from tests.notices import servers
from tests.parts import free_port


@pytest.fixture
def receiver(settings):
    settings.WEBHOOK_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    with servers.receiver() as running:
        yield running


@pytest.fixture
def mail_port(settings):
    settings.EMAIL_BACKEND, settings.SENDS_EMAIL = "django.core.mail.backends.smtp.EmailBackend", True
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    return settings.EMAIL_PORT


@pytest.fixture
def letters(mail_port):
    with servers.mail_server(mail_port) as got:
        yield got


@pytest.fixture
def carry(clock, admin):  # noqa: F811
    """One turn of the courier, here and now, after that many seconds."""
    collector.collect()

    def turn(seconds=0):
        while collector.collect():
            pass
        clock.hours += seconds / 3600
        for kind in (messages, deliveries):
            for item in kind.take_due(100):
                asyncio.run(kind.send(item))
                kind.finish(item)

    return turn
