from dataclasses import replace
from uuid import uuid4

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


@pytest.fixture
def make_driver(tmp_path_factory):
    made = []

    def make(uri, **changes):
        from scheduler.agent.drivers.libvirt import LibvirtDriver, LibvirtOptions

        options = LibvirtOptions(uri, "none", "", "qemu", "", uri, "127.0.0.1", stop_seconds=0.1)
        made.append(LibvirtDriver(uuid4(), tmp_path_factory.mktemp("host"), replace(options, **changes)))
        return made[-1]

    yield make
    for driver in made:
        for guest in driver.observe():
            driver.delete(guest)


@pytest.fixture
def driver(make_driver, libvirt_uri):
    return make_driver(libvirt_uri)


@pytest.fixture
def other(make_driver, other_libvirt_uri):
    return make_driver(other_libvirt_uri)
