import subprocess

import pytest

from tests import parts
from tests.installation import Installation
from tests.placement import peer, peer_server
from tests.placement.clients import Placement
from tests.placement.peer_scripts import contents


@pytest.fixture
def placement(account):
    """Calls with the service role, as Nova's are."""
    return Placement.in_process(account("nova", "service").token)


@pytest.fixture(scope="session")
def peers():
    parts.needs_servers()
    try:
        return peer.build()
    except subprocess.CalledProcessError:
        parts.missing("The environment with OpenStack's packages, which come from PyPI,")


@pytest.fixture(scope="package")
def peer_url(peers, tmp_path_factory):
    with peer_server.running(peers, tmp_path_factory.mktemp("peer")) as url:
        yield url


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("moorage")) as installation:
        installation.serve()
        yield installation


@pytest.fixture
def live(running):
    """A real server with no providers. It is shared between tests, since starting one takes seconds."""
    with contents.connect(f"{running.url}/placement", running.token) as client:
        contents.erase(client)
    return running
