"""Join tokens, credentials and what a host reports of itself."""

import pytest

from scheduler.agent.client import Refused, Unreachable
from scheduler.agent.state import CannotRun
from scheduler.models import Ledger
from tests.agent.stepped import report
from tests.clients import Api

pytestmark = pytest.mark.both_databases


def test_a_host_enrols_into_its_aggregates_with_what_it_reports(fleet, admin):
    admin.aggregate("east", [], {"availability_zone": "east"})
    agent = fleet.add("a", 8, token=fleet.token(aggregates=["east"]), traits=["HW_CPU_X86_AVX2"], facts={"x": "1"})
    host = admin.get("hosts/a/")
    assert (host["id"], host["state"], host["zone"]) == (str(agent.welcome.host), "up", "east")
    assert (host["capacity"]["VCPU"], host["traits"]) == (8, ["HW_CPU_X86_AVX2"])
    assert host["facts"].items() >= {"x": "1", "vm_driver": "simulated"}.items()
    assert admin.get("hosts/a/agent/")["drivers"] == {"vm": "simulated", "container": "simulated"}


def test_a_lost_reply_to_enrolment_costs_only_a_repeat(fleet, admin):
    agent = fleet.prepare("a", token=fleet.token(name="once", max_uses=1))
    agent.server.lose = "enrol/"
    with pytest.raises(Unreachable):
        agent.start()
    agent.start()
    assert (fleet.states(), admin.get("join-tokens/once/")["uses"]) == ({"a": "up"}, 1)


def test_a_token_that_is_spent_expired_revoked_or_not_an_admins_enrols_nothing(fleet, admin, tenant, clock):
    spent, expired, revoked = fleet.token(max_uses=1), fleet.token(), fleet.token(name="old")
    first = fleet.add("a", token=spent)
    admin.delete("join-tokens/old/")
    reasons = {spent: "used up", revoked: "revoked", tenant.token: "join token", first.client.credential: "join token"}
    for token, reason in reasons.items():
        with pytest.raises(Refused, match=reason):
            fleet.add("b", token=token)
    clock.jump(25 * 3600)
    with pytest.raises(Refused, match="expired"):
        fleet.add("b", token=expired)
    with pytest.raises(CannotRun, match="MOORAGE_TOKEN"):
        fleet.add("b", token="")
    assert first.start().welcome.name == "a"
    assert list(fleet.states()) == ["a"]


def test_only_admins_handle_join_tokens_and_a_join_token_opens_nothing_else(fleet, admin, tenant, account):
    secret = fleet.token()
    assert secret not in str(admin.get("join-tokens/")) + str(admin.get("audit/")) + str(admin.get("events/"))
    for caller in (tenant, account("olga", "operator")):
        caller.post("join-tokens/", {}, 403)
        caller.get("join-tokens/", 403)
    Api.in_process(secret).get("hosts/", 401)
    admin.post("agent/sync/", {}, 403)


def test_a_reinstalled_host_is_refused_until_it_adopts_its_record(fleet, admin):
    old = fleet.add("a")
    vm = fleet.run("vm", 2)
    with pytest.raises(Refused, match=r"already a host named a.*join-token --host a") as refusal:
        fleet.add("a", token=fleet.token(adopt_unmanaged=True))
    assert refusal.value.status == 409

    new = fleet.add("a", token=fleet.token(host="a"))
    assert new.welcome.host == old.welcome.host
    old.api.post("agent/heartbeat/", {}, 401)
    new.settle()
    assert (fleet.read(vm, "status"), fleet.used("a")) == ("ERROR", 2)
    assert "no longer exists" in fleet.read(vm, "reason")
    admin.delete("requests/vm/", 202)
    new.settle()
    assert (fleet.read(vm, "status"), fleet.used("a")) == ("DELETED", 0)


def test_a_rename_keeps_id_and_claims_and_outlasts_a_restart(fleet, admin):
    agent = fleet.add("a")
    vm, host_id = fleet.run("vm", 2), agent.welcome.host
    admin.patch("hosts/a/", {"name": "b"})
    agent.start().settle()
    assert (agent.welcome.host, fleet.read(vm, "status", "host"), fleet.used("b")) == (host_id, ("RUNNING", "b"), 2)


def test_an_admins_token_enrols_and_adopts_only_when_told_to(fleet, admin):
    host = admin.host("a")
    with pytest.raises(Refused, match="already a host"):
        fleet.add("a", token=admin.token)
    with pytest.raises(Refused, match="already a host"):
        fleet.add("a", adopt=True)
    assert str(fleet.add("a", token=admin.token, adopt=True).welcome.host) == host["id"]


def test_guests_that_automation_started_stay_automations(fleet, admin, place):
    admin.host("a")
    old, new = place("old"), place("new")
    admin.report("old", "RUNNING")
    agent = fleet.add("a", token=fleet.token(adopt_unmanaged=True))
    agent.settle()
    assert (fleet.read(old, "status"), fleet.read(new, "status"), agent.has()) == ("RUNNING", "RUNNING", {"new": True})
    assert "before its host had an agent" in admin.post("requests/old/power/", {"action": "stop"}, 409)["detail"]
    admin.delete("requests/old/", 202)
    agent.settle()
    assert fleet.read(old, "status") == "REQUESTED_DELETE"


def test_a_credential_is_good_for_its_own_host_alone(fleet, admin):
    a, b = fleet.add("a"), fleet.add("b")
    admin.request("secret-name", candidate_hosts=["a"])
    fleet.schedule()
    vm = admin.get("requests/secret-name/")["id"]
    a.api.report(vm, "DEPLOYING")
    assert "secret-name" not in str(b.api.report(vm, "DEPLOYING", expect=409)) + str(b.api.get("events/"))
    b.api.post(f"agent/guests/{vm}/", {"attempt": 1, "console": "x"}, 409)
    for path in (f"requests/{vm}/", f"requests/{vm}/console/", "hosts/a/", "hosts/a/agent/"):
        b.api.get(path, 404)
    assert (b.api.get("requests/")["results"], b.steps()) == ([], [])
    a.api.delete(f"requests/{vm}/", 403)
    a.api.patch("hosts/a/", {"enabled": False}, 403)
    a.api.post("join-tokens/", {}, 403)


def test_a_revoked_host_is_down_keeps_its_claims_and_comes_back_with_a_new_token(fleet, admin, clock):
    agent = fleet.add("a")
    vm, revoked = fleet.run("vm"), agent.api
    admin.delete("hosts/a/agent/")
    clock.run(20)
    revoked.post("agent/sync/", {}, 401)
    assert (fleet.states(), fleet.used("a")) == ({"a": "down"}, 1)

    agent.token = fleet.token(host="a")
    agent.start().settle()
    revoked.post("agent/sync/", {}, 401)
    assert (fleet.states(), fleet.read(vm, "status"), agent.has()) == ({"a": "up"}, "RUNNING", {"vm": True})


def test_an_aggregates_ratio_holds_when_the_agent_reports_again(fleet, admin):
    agent = fleet.add("a", 8)
    admin.aggregate("dense", ["a"], {"cpu_allocation_ratio": "4"})
    assert admin.get("hosts/a/")["capacity"]["VCPU"] == 32
    agent.reported = report(8, facts={"kernel": "new"})
    agent.start()
    assert admin.get("hosts/a/")["capacity"]["VCPU"] == 32


def test_a_report_changes_what_the_agent_said_and_keeps_what_an_admin_set(fleet, admin):
    agent = fleet.add("a", 8, traits=["HW_CPU_X86_AVX"], facts={"old": "1"})
    inventory = {"VCPU": {"total": 8, "reserved": 2, "allocation_ratio": 2}, "MEMORY_MB": 16384, "PGPU": 1}
    change = {"inventory": inventory, "traits": ["HW_CPU_X86_AVX", "CUSTOM_GOLD"], "facts": {"old": "1", "row": "3"}}
    assert admin.patch("hosts/a/", change | {"enabled": False})["facts"]["vm_driver"] == "simulated"
    agent.reported = report(16, traits=["HW_CPU_X86_AVX2"])
    agent.start()
    host = admin.get("hosts/a/")
    assert (host["capacity"], host["enabled"]) == ({"VCPU": 28, "MEMORY_MB": 16384, "PGPU": 1}, False)
    assert host["traits"] == ["COMPUTE_STATUS_DISABLED", "CUSTOM_GOLD", "HW_CPU_X86_AVX2"]
    assert (host["facts"]["row"], "old" in host["facts"]) == ("3", False)

    revision = Ledger.objects.get().revision
    agent.start()
    assert Ledger.objects.get().revision == revision


@pytest.mark.parametrize(
    ("name", "traits", "complaint"),
    [
        ("a", ["MISC_SHARES_VIA_AGGREGATE"], "Only an admin"),
        ("a", ["FAST"], "not a standard"),
        ("a\nb", [], "one line"),
    ],
)
def test_a_bad_report_is_explained_and_enrols_nothing(fleet, name, traits, complaint):
    with pytest.raises(Refused, match=complaint):
        fleet.add(name, traits=traits)
    assert fleet.states() == {}


def test_a_state_folder_from_another_machine_is_refused(fleet, monkeypatch):
    monkeypatch.setattr("scheduler.agent.state._machine_id", lambda: "first")
    agent = fleet.add("a")
    monkeypatch.setattr("scheduler.agent.state._machine_id", lambda: "clone")
    with pytest.raises(CannotRun, match="another machine"):
        agent.start()
