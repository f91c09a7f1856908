import pytest

from tests.agent import parts
from tests.agent.stepped import Clock, Fleet


@pytest.fixture
def fleet(admin, schedule, tmp_path):
    return Fleet(admin, schedule, tmp_path)


@pytest.fixture
def clock(db, monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def images(tmp_path_factory):
    server = parts.ImageServer(tmp_path_factory.mktemp("images"))
    yield server
    server.close()


@pytest.fixture(scope="package")
def libvirt_uri():
    with parts.libvirt_daemon() as uri:
        yield uri


@pytest.fixture(scope="package")
def other_libvirt_uri():
    with parts.libvirt_daemon() as uri:
        yield uri


@pytest.fixture(scope="package")
def podman():
    with parts.podman_with_busybox() as program:
        yield program
