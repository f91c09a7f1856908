"""What the bridge makes of each value, against a real etcd."""

import pytest

from portal.etcd import client as client_module
from portal.etcd.client import EtcdError
from scheduler.queries.accounting import snapshots
from tests.moves.calls import cpus, read, start, used


@pytest.fixture
def placed(etcd, bridge):
    """A VM of 2 VCPU on host a, with b beside it."""
    etcd.host("a")
    etcd.ask("vm", 2)
    bridge.sync()
    etcd.host("b")
    bridge.sync()


@pytest.mark.both_databases
@pytest.mark.parametrize("status", ["REQUESTED_NEW", "REQUEST_NEW"])
def test_a_new_vm_gets_a_host_and_keeps_all_else(admin, etcd, bridge, status):
    rest = '"specs":{"cpu":"2","ram":"1.5 GB","os-ssd":10,"hdd":["20 GB","512 MB"]},"é":[1.10,123456789012345678901234]'
    lease = etcd.ctl("lease", "grant", "600")["ID"]
    etcd.host("a")
    etcd.put("/v1/vm/vm", f'{{"status":"{status}",{rest}}}'.encode(), f"--lease={lease:x}")
    bridge.sync()
    assert etcd.raw("/v1/vm/vm").decode() == f'{{"status":"SCHEDULED_DEPLOY",{rest},"host":"a"}}'
    assert etcd.ctl("get", "/v1/vm/vm")["kvs"][0]["lease"] == lease
    assert used(admin, "a") == {"VCPU": 2, "MEMORY_MB": 1536, "DISK_GB": 31}


def test_a_vm_waits_untouched_until_there_is_room(admin, etcd, bridge):
    etcd.host("a")
    admin.post("flavors/", {"name": "large", "resources": {"VCPU": 6}})
    etcd.put("/v1/vm/vm", asked := {"status": "REQUESTED_NEW", "flavor": "large"})
    bridge.sync()
    assert (etcd.vm("vm"), admin.get("requests/vm/")["status"]) == (asked, "WAITING")
    admin.patch("aggregates/etcd/", {"metadata": {"cpu_allocation_ratio": "2"}})
    bridge.settle()
    assert etcd.vm("vm")["host"] == "a"


def test_its_vms_and_its_hosts_keep_to_each_other(admin, etcd, bridge, place):
    etcd.host("a")
    bridge.sync()
    assert place("from-rest")["status"] == "WAITING"
    admin.host("other", 64)
    etcd.ask("vm", 8, extra_specs={"trait:CUSTOM_ETCD": "forbidden"})
    bridge.sync()
    assert (admin.get("requests/from-rest/")["host"], "host" in etcd.vm("vm")) == ("other", False)


@pytest.mark.parametrize("status", ["REQUESTED_DELETE", "REQUEST_DELETE"])
@pytest.mark.parametrize("end", ["the key goes", "it reads DELETED"])
def test_the_claim_outlasts_a_wish_to_delete(admin, etcd, bridge, placed, status, end):
    etcd.change("vm", status=status)
    before = etcd.ctl("get", "/v1/vm/vm"), snapshots.head().revision
    bridge.sync()
    assert (etcd.ctl("get", "/v1/vm/vm"), snapshots.head().revision) == before
    assert cpus(admin) == {"a": 2}
    etcd.ctl("del", "/v1/vm/vm") if end == "the key goes" else etcd.change("vm", status="DELETED")
    bridge.sync()
    assert (cpus(admin), admin.all("requests/")) == ({}, [])


def test_a_waiting_vm_that_is_to_be_deleted_never_gets_a_claim(admin, etcd, bridge):
    etcd.ask("vm")
    bridge.sync()
    etcd.change("vm", status="REQUESTED_DELETE")
    etcd.host("a")
    bridge.sync()
    assert (cpus(admin), etcd.vm("vm")["status"]) == ({}, "REQUESTED_DELETE")


@pytest.mark.parametrize(
    ("change", "status", "held"),
    [
        ({"note": "mine"}, "SCHEDULED_DEPLOY", 1),
        ({"specs": {"cpu": 3}}, "SCHEDULED_DEPLOY", 3),
        ({"status": "REQUESTED_DELETE"}, "REQUESTED_DELETE", 1),
    ],
)
def test_a_write_between_the_read_and_the_answer_is_not_lost(admin, etcd, bridge, change, status, held):
    etcd.host("a")
    etcd.ask("vm")
    bridge.read()
    etcd.change("vm", **change)
    bridge.settle()
    assert "host" not in etcd.vm("vm")
    bridge.sync()
    assert (etcd.vm("vm").items() >= {**change, "status": status}.items(), cpus(admin)) == (True, {"a": held})


def test_after_a_crash_before_the_answer_the_same_claim_is_used(admin, etcd, new_bridge, client, monkeypatch):
    def cut_off(*_):
        raise EtcdError

    etcd.host("a")
    etcd.ask("vm")
    with monkeypatch.context() as patch, pytest.raises(EtcdError):
        patch.setattr(client, "swap", cut_off)
        new_bridge().sync()
    [before] = admin.all("requests/")
    new_bridge().sync()
    assert (admin.all("requests/"), etcd.vm("vm")["host"]) == ([before], "a")


def test_a_key_that_is_made_again_is_a_new_vm(admin, etcd, bridge, placed):
    old = admin.get("requests/vm/")["id"]
    etcd.ctl("del", "/v1/vm/vm")
    etcd.ask("vm", 2)
    bridge.sync()
    assert (admin.get(f"requests/{old}/")["status"], sum(cpus(admin).values())) == ("DELETED", 2)


def test_vms_that_run_already_are_counted_before_new_ones(admin, etcd, bridge, caplog):
    etcd.ask("new", 2)
    etcd.ask("old", 3, "STOPPED", host="/v1/host/a")
    etcd.ask("too-many", 3, "RUNNING", host="a")
    etcd.host("a")
    bridge.sync()
    statuses = {each["name"]: each["status"] for each in admin.all("requests/")}
    assert statuses == {"old": "STOPPED", "too-many": "WAITING", "new": "WAITING"}
    assert "'/v1/vm/too-many': It is RUNNING there, but cannot have its claim." in caplog.text


def test_the_claim_follows_what_the_tools_do(admin, etcd, bridge, placed):
    etcd.change("vm", status="RUNNING", host="b", specs={"cpu": 3})
    bridge.sync()
    assert (admin.get("requests/vm/")["status"], cpus(admin)) == ("RUNNING", {"b": 3})
    move = start(admin, "vm")
    bridge.sync()
    assert cpus(admin) == {"a": 3, "b": 3}
    etcd.change("vm", status="KILLED", host="a")
    bridge.sync()
    assert (read(admin, move), cpus(admin)) == ("CONFIRMED", {"a": 3})


def test_a_delete_in_moorage_is_passed_on(admin, etcd, bridge, placed):
    admin.delete("requests/vm/", 202)
    bridge.settle()
    assert (etcd.vm("vm")["status"], cpus(admin)) == ("REQUESTED_DELETE", {"a": 2})


def test_a_vm_over_quota_is_tried_again_and_logged_once(admin, etcd, bridge, caplog):
    admin.patch("projects/etcd/", {"quota": {"VCPU": 1}})
    etcd.host("a")
    etcd.ask("vm", 2)
    bridge.sync()
    bridge.settle()
    admin.patch("projects/etcd/", {"quota": {"VCPU": 2}})
    bridge.settle()
    assert (caplog.text.count("would pass its quota"), etcd.vm("vm")["host"]) == (1, "a")


def test_a_host_follows_its_key_and_keeps_what_an_admin_set(admin, etcd, bridge, placed):
    def after(change):
        change()
        bridge.sync()
        host = admin.get("hosts/a/")
        return host["enabled"], host["capacity"]["VCPU"]

    admin.patch("hosts/a/", {"inventory": {"VCPU": {"total": 4, "reserved": 1, "allocation_ratio": 2}}})
    assert after(lambda: etcd.host("a", 8, status="DEAD")) == (False, 14)
    assert after(lambda: etcd.host("a", 8, status="ALIVE")) == (True, 14)
    assert after(lambda: etcd.ctl("del", "/v1/host/a")) == (False, 14)
    admin.patch("hosts/a/", {"enabled": False})
    assert after(lambda: etcd.host("a", 2)) == (False, 2)
    assert cpus(admin) == {"a": 2}


@pytest.mark.both_databases
def test_malformed_values_are_logged_and_skipped_and_free_nothing(admin, etcd, bridge, placed, caplog):
    new = {"status": "REQUESTED_NEW"}
    bad = {
        "vm": b"{not json",
        "binary": b"\xff\xfe\x00",
        "list": [1],
        "no-status": {"specs": {"cpu": 1}},
        "no-size": new,
        "negative": {**new, "specs": {"cpu": -1}},
        "enormous": {**new, "specs": {"ram": "1e30 TB"}},
        "words": {**new, "specs": {"ram": "plenty", "hdd": {"a": 1}}},
        "nested": {**new, "specs": {"hdd": [[1]]}},
        "specs": {**new, "specs": "large"},
        "class": {**new, "resources": {"NO_SUCH": 1}},
        "nul": {"status": "RUNNING", "specs": {"cpu": 1}, "host": "a\0"},
        "deep": b'{"status": "REQUESTED_NEW", "specs": {"cpu": 1}, "x": ' + b"[" * 500 + b"]" * 500 + b"}",
        "large": {**new, "specs": {"cpu": 1}, "x": "x" * 300_000},
        "x" * 300: {**new, "specs": {"cpu": 1}},
        "\udcff": {**new, "specs": {"cpu": 1}},
    }
    for name, value in bad.items():
        etcd.put(f"/v1/vm/{name}", value)
    etcd.put("/v1/host/a", b"[")
    etcd.put("/v1/host/no-size", {})
    etcd.ask("good")
    bridge.sync()
    assert [record.levelname for record in caplog.records if "Skipped" in record.message] == ["WARNING"] * (
        len(bad) + 2
    )
    assert (cpus(admin), etcd.raw("/v1/vm/vm")) == ({"a": 2, "b": 1}, b"{not json")


def test_a_list_in_pages_is_whole(etcd, client, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE", 2)
    for key in ["/v1/vm0", *(keys := [f"/v1/vm/{name}" for name in ("a", "a/b", "aa", "b", "é")])]:
        etcd.put(key, {})
    assert [entry.key.decode() for entry in client.list(b"/v1/vm/")[0]] == keys


def test_a_watch_outlasts_silence_and_says_when_it_was_compacted(etcd, client, monkeypatch):
    monkeypatch.setattr(client_module, "QUIET_SECONDS", 0.2)
    _, revision = client.list(b"/v1/vm/")
    lease = etcd.ctl("lease", "grant", "1")["ID"]
    etcd.put("/v1/vm/a", {}, f"--lease={lease:x}")
    watch = client.watch(b"/v1/vm/", revision)
    assert [next(watch).value, next(watch).value] == [b"{}", None]
    watch.close()
    etcd.compact()
    with pytest.raises(EtcdError, match="compacted"):
        next(client.watch(b"/v1/vm/", revision))
