"""From a claim to a guest and back, through failures, lost replies and restarts."""

from uuid import UUID

import httpx
import pytest

from scheduler.agent.client import Refused, Unreachable
from scheduler.agent.drivers.base import BadGuest, Undecided
from scheduler.models import Request
from tests.agent.parts import assignment

pytestmark = pytest.mark.both_databases


def test_a_request_runs_and_its_claim_lasts_until_the_guest_is_gone(fleet, admin):
    agent = fleet.add("a")
    vm = fleet.run("vm", 3)
    assert (vm["status"], agent.has()) == ("RUNNING", {"vm": True})
    admin.delete("requests/vm/", 202)
    agent.simulation.failing.add("delete")
    with pytest.raises(Exception, match="Simulated failure"):
        agent.step()
    assert (fleet.read(vm, "status"), fleet.used("a")) == ("REQUESTED_DELETE", 3)
    agent.simulation.failing.clear()
    agent.settle()
    assert (fleet.read(vm, "status"), fleet.used("a"), agent.has()) == ("DELETED", 0, {})
    agent.api.report(vm["id"], "DELETED")


def test_a_request_deleted_before_its_deploy_is_never_built(fleet, admin):
    agent = fleet.add("a")
    admin.request("vm", 4)
    fleet.schedule()
    (deploy,) = agent.steps()
    admin.delete("requests/vm/", 202)
    with pytest.raises(Refused):
        deploy()
    assert agent.has() == {}
    assert fleet.run("next", 4)["status"] == "RUNNING"


@pytest.mark.parametrize("step", ["create", "start"])
def test_a_failed_deploy_leaves_nothing_and_goes_to_another_host(fleet, step):
    broken, good = fleet.add("roomy", 64), fleet.add("good")
    broken.simulation.failing.add(step)
    vm = fleet.run("vm")
    assert (vm["status"], vm["host"], vm["attempt"]) == ("RUNNING", "good", 2)
    assert (broken.has(), good.has(), fleet.used("roomy")) == ({}, {"vm": True}, 0)


def test_the_third_failure_is_an_error_whose_cause_only_admins_read(fleet, tenant):
    fleet.add("kestrel").simulation.failing.add("create")
    vm = fleet.run("vm", by=tenant)
    assert (vm["status"], vm["claims"]) == ("ERROR", [])
    assert vm["reason"] == "Attempt 3 of 3 failed on kestrel: Simulated failure to create the guest."
    assert tenant.get("requests/vm/")["reason"] == "Attempt 3 of 3 failed."


def test_a_tenant_reads_a_cause_that_lies_in_their_request(fleet, tenant):
    def refuse(_):
        raise BadGuest("The image needs a larger disk.")

    fleet.add("a").driver.create = refuse
    fleet.run("vm", by=tenant)
    assert tenant.get("requests/vm/")["reason"] == "Attempt 3 of 3 failed: The image needs a larger disk."


def test_a_claim_stays_while_a_half_made_guest_cannot_be_removed(fleet, admin):
    agent = fleet.add("a")
    agent.simulation.failing |= {"start", "delete"}
    vm = admin.request("vm")
    fleet.schedule()
    with pytest.raises(Undecided):
        agent.step()
    assert (fleet.read(vm, "status"), fleet.used("a")) == ("DEPLOYING", 1)


def test_a_restart_between_boot_and_report_does_not_build_the_guest_again(fleet, admin):
    agent = fleet.add("a")
    vm = admin.request("vm")
    fleet.schedule()
    agent.server.lose = "report/"
    with pytest.raises(Unreachable):
        agent.step()
    assert (fleet.read(vm, "status"), agent.has()) == ("DEPLOYING", {})
    agent.guests.build(assignment(id=vm["id"], name="vm", resources=vm["resources"]))
    agent.simulation.failing.add("create")
    agent.start().settle()
    assert fleet.read(vm, "status", "attempt") == ("RUNNING", 1)


@pytest.mark.parametrize(("status", "text"), [(200, "<h1>Sign in</h1>"), (401, '{"detail": "proxy"}'), (502, "")])
def test_a_proxys_answer_is_neither_leave_to_start_nor_a_refusal(fleet, admin, status, text):
    agent = fleet.add("a")
    admin.request("vm")
    fleet.schedule()
    (deploy,) = agent.steps()
    proxy = httpx.MockTransport(lambda _: httpx.Response(status, text=text))
    agent.server.http = httpx.Client(base_url=agent.server.url, transport=proxy)
    for call in (deploy, agent.steps):
        with pytest.raises(Unreachable):
            call()
    assert agent.has() == {}


def test_a_guest_of_a_force_deleted_request_is_removed(fleet, admin):
    agent = fleet.add("a")
    fleet.run("vm")
    admin.delete("requests/vm/?force=true", 202)
    agent.settle()
    assert agent.has() == {}


def test_guests_that_a_restored_ledger_does_not_know_are_kept(fleet, admin, place):
    agent = fleet.add("a")
    waiting = place("waiting", 99)
    ended = admin.request("ended")
    admin.delete("requests/ended/", 202)
    for made in (assignment(), assignment(id=waiting["id"]), assignment(id=ended["id"], attempt=2)):
        agent.guests.build(made)
    agent.settle()
    assert len(agent.driver.observe()) == 3


def test_a_guest_that_shuts_itself_down_is_stopped_and_stays_so(fleet):
    agent = fleet.add("a")
    vm = fleet.run("vm")
    agent.driver.stop(UUID(vm["id"]))
    agent.start().settle()
    assert (fleet.read(vm, "status"), agent.has(), fleet.used("a")) == ("STOPPED", {"vm": False}, 1)


def test_after_the_host_reboots_only_what_was_running_starts_again(fleet, admin, monkeypatch):
    agent = fleet.add("a")
    running, _ = fleet.run("running"), fleet.run("stopped")
    admin.post("requests/stopped/power/", {"action": "stop"}, 202)
    agent.settle()
    agent.driver.stop(UUID(running["id"]))
    for module in ("reconcile", "guests"):
        monkeypatch.setattr(f"scheduler.agent.{module}.boot_id", lambda: "the next boot")
    agent.start().settle()
    assert (agent.has(), fleet.read(running, "status")) == ({"running": True, "stopped": False}, "RUNNING")


def test_a_lost_record_does_not_lose_the_guest(fleet):
    agent = fleet.add("a")
    vm = fleet.run("vm")
    (agent.plan.folder / "guests" / f"{vm['id']}.json").write_text("{")
    agent.start().settle()
    assert (fleet.read(vm, "status"), agent.has(), len(agent.guests.holdings().guests)) == ("RUNNING", {"vm": True}, 1)


def test_a_host_gets_only_the_kinds_it_can_run_and_only_with_an_image(fleet, admin, place):
    agent = fleet.add("a")
    reported = agent.guests.describe()
    del reported.abilities["container"]
    reported.abilities["vm"].needs_image = True
    agent.client.report_host(reported)
    admin.post("images/", {"name": "debian", "url": "http://127.0.0.1/debian.qcow2"})
    assert "unable to run containers" in place("box", kind="container", image="nginx")["reason"]
    for vm in (place("bare"), place("unchecked", image="debian", resources={"VCPU": 1, "MEMORY_MB": 64})):
        assert "an image that has a URL and a SHA-256" in vm["reason"]
    admin.patch("images/debian/", {"sha256": "a" * 64})
    assert "both VCPU and MEMORY_MB" in place("no-memory", image="debian")["reason"]
    assert [request.name for request in Request.objects.exclude(host=None)] == ["unchecked"]
