import pytest

from tests.agent import parts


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
