import ssl

import pytest

from portal.etcd import bridge as bridge_module
from portal.etcd.bridge import Bridge
from portal.etcd.client import Etcd
from portal.etcd.mirror import KeyUpdates
from scheduler.queries.accounting import invariants
from tests.etcd.server import EtcdServer


@pytest.fixture(scope="module")
def etcd_server(tmp_path_factory):
    with EtcdServer(tmp_path_factory.mktemp("etcd")) as server:
        yield server


@pytest.fixture
def etcd(etcd_server):
    etcd_server.ctl("del", "--prefix", "/")
    return etcd_server


@pytest.fixture
def client(etcd):
    return Etcd([etcd.url], ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


class SteppedBridge(Bridge):
    """With no threads: it reads etcd only when told to."""

    def read(self):
        for prefix in (self.hosts, self.vms):
            self.inbox.put(KeyUpdates(prefix, self.etcd.list(prefix)[0], whole=True))
        self.take_updates(0)

    def sync(self):
        self.read()
        self.settle()
        assert invariants.breaches() == []


@pytest.fixture
def new_bridge(admin, client, monkeypatch):
    monkeypatch.setattr(bridge_module, "REFUSAL_RETRY_SECONDS", 0)
    return lambda: SteppedBridge(client, "/v1/", "etcd")


@pytest.fixture
def bridge(new_bridge):
    return new_bridge()
