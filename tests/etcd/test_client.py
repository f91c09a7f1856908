"""The client against an etcd that has lost its cluster, or has no gateway."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from portal.etcd import client
from portal.etcd.client import Etcd, EtcdError
from tests.etcd.server import EtcdServer

NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.mark.timeout(60)
def test_a_watch_on_a_member_that_is_cut_off_ends_and_the_next_member_is_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "QUIET_SECONDS", 600)
    members = {name: EtcdServer(tmp_path / name) for name in "ab"}
    for name, member in members.items():
        cluster = ",".join(f"{other}={each.peer}" for other, each in members.items())
        member.serving = [f"--name={name}", f"--initial-cluster={cluster}"]
    first, second = members.values()
    try:
        with ThreadPoolExecutor() as together:
            list(together.map(EtcdServer.start, members.values()))
        etcd = Etcd([first.url, second.url], NO_TLS)
        first.put("/v1/vm/a", {})
        watch = etcd.watch(b"/v1/vm/", 0)
        assert next(watch).key == b"/v1/vm/a"
        second.stop()
        with pytest.raises(EtcdError, match="no leader"):
            next(watch)
        with pytest.raises(EtcdError, match=second.url):
            etcd.list(b"/v1/vm/")
    finally:
        first.stop()
        second.stop()


@pytest.mark.parametrize("gateway", [{}, {"enable-grpc-gateway": True}], ids=["left out", "turned on"])
def test_a_config_file_must_turn_the_gateway_on_and_the_error_says_so(tmp_path, gateway):
    server = EtcdServer(tmp_path, serving=[f"--config-file={tmp_path}/etcd.yaml"])
    config = {
        "data-dir": str(tmp_path / "etcd"),
        **dict.fromkeys(["listen-client-urls", "advertise-client-urls"], server.url),
        **dict.fromkeys(["listen-peer-urls", "initial-advertise-peer-urls"], server.peer),
        "initial-cluster": f"default={server.peer}",
    }
    (tmp_path / "etcd.yaml").write_text(yaml.safe_dump(config | gateway))
    with server:
        if gateway:
            assert Etcd([server.url], NO_TLS).list(b"/v1/")[0] == []
        else:
            with pytest.raises(EtcdError, match="enable-grpc-gateway: true"):
                Etcd([server.url], NO_TLS).list(b"/v1/")
