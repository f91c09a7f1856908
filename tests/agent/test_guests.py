"""What a tenant gives a guest, does to it and learns of it."""

from uuid import UUID

import pytest

from scheduler.agent.client import Unreachable
from scheduler.agent.protocol import CONSOLE_CHARACTERS, Holdings
from scheduler.models import Ledger

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAlUC3UZzMnSiox+5o7lixix4/w+OSYecKA6uj8eODaR ann@laptop"


def power(caller, action, expect=202):
    return caller.post("requests/vm/power/", {"action": action}, expect)


def test_a_tenant_stops_starts_and_reboots_their_guest(fleet, tenant):
    agent = fleet.add("a")
    vm = fleet.run("vm", by=tenant)
    for action, status in (("stop", "STOPPED"), ("start", "RUNNING"), ("reboot", "RUNNING")):
        assert power(tenant, action)["power_action"] == power(tenant, action)["power_action"] == action
        agent.settle()
        assert fleet.read(vm, "status", "power_action") == (status, None)
        assert (agent.has(), fleet.used("a")) == ({"vm": status == "RUNNING"}, 1)
    assert agent.driver.console(UUID(vm["id"])).count(b"started") == 3


def test_a_lost_reply_does_not_reboot_a_guest_twice(fleet, admin):
    agent = fleet.add("a")
    vm = fleet.run("vm")
    power(admin, "reboot")
    agent.server.lose = "report/"
    with pytest.raises(Unreachable):
        agent.step()
    agent.start().settle()
    assert (agent.driver.console(UUID(vm["id"])).count(b"started"), fleet.read(vm, "power_action")) == (2, None)


def test_a_failed_power_action_is_shown_and_can_be_tried_again(fleet, admin, tenant):
    agent = fleet.add("a")
    vm = fleet.run("vm", by=tenant)
    agent.simulation.failing.add("stop")
    power(tenant, "stop")
    agent.settle()
    assert "Simulated failure" in admin.get("requests/vm/power/")["power_error"]
    assert tenant.get("requests/vm/power/")["power_error"] == "The host could not do the last action."
    assert (fleet.read(vm, "status"), power(tenant, "stop")["power_error"]) == ("RUNNING", None)


def test_what_cannot_be_done_is_refused_up_front_with_the_reason(fleet, admin, clock):
    agent = fleet.add("a")
    fleet.run("vm")
    assert power(admin, "start", 409)["detail"] == "vm is already running."
    power(admin, "explode", 400)
    power(admin, "stop")
    assert "still waiting to stop" in power(admin, "reboot", 409)["detail"]
    reported = agent.guests.describe()
    reported.abilities["vm"].actions.remove("reboot")
    agent.client.report_host(reported)
    assert power(admin, "reboot", 409)["detail"] == "The simulated driver cannot reboot."
    clock.run(70)
    assert admin.get("requests/vm/power/")["refused"]["stop"] == "The host is down."


def test_a_guest_on_a_host_with_no_agent_has_no_power_actions(admin, place):
    admin.host("a")
    place("vm")
    assert "SCHEDULED_DEPLOY" in power(admin, "stop", 409)["detail"]
    admin.report("vm", "RUNNING")
    assert "no agent" in power(admin, "stop", 409)["detail"]


def test_address_and_console_reach_the_owner_and_console_output_makes_no_event(fleet, tenant):
    agent = fleet.add("a")
    route = f"agent/guests/{fleet.run('vm', by=tenant)['id']}/"
    agent.api.post(route, {"attempt": 1, "address": "192.0.2.7"}, 204)
    revision = Ledger.objects.get().revision
    agent.api.post(route, {"attempt": 1, "console": "login:"}, 204)
    assert Ledger.objects.get().revision == revision
    assert tenant.get("requests/vm/")["address"] == "192.0.2.7"
    assert tenant.get("requests/vm/console/")["text"] == "login:"
    agent.api.post(route, {"attempt": 2, "console": "late"}, 409)
    for bad in ({"address": "<b>"}, {"console": "\0"}, {"console": "x" * (CONSOLE_CHARACTERS + 1)}):
        agent.api.post(route, {"attempt": 1, **bad}, 400)


def test_terminal_codes_and_stray_bytes_are_kept_out_of_the_console_log(fleet):
    agent = fleet.add("a")
    fleet.run("vm")
    agent.driver.console = lambda _: b"\x1b[0;32m  OK  \x1b[0m caf\xc3\xa9\r\n\x00\xff\tend"
    assert agent.guests.console(agent.client.sync(Holdings()).assignments[0]) == "  OK   café\n\ufffd\tend"


def test_secrets_and_power_are_for_members_of_the_project(fleet, admin, tenant, account):
    fleet.add("a")
    fleet.run("vm", by=tenant, user_data="password: hunter2")
    assert tenant.get("requests/vm/")["user_data"] == "password: hunter2"
    for onlooker in (account("rita", projects={"shop": "reader"}), account("olga", "operator")):
        assert onlooker.get("requests/vm/")["user_data"] is None
        onlooker.get("requests/vm/console/", 403)
        power(onlooker, "stop", 403)
    stranger = account("sam", projects={"other": "member"})
    stranger.get("requests/vm/console/", 404)
    power(stranger, "stop", 404)
    assert "hunter2" not in str(admin.all("audit/")) + str(admin.get("events/"))


def test_the_agent_is_given_what_the_guest_starts_with(fleet, admin):
    agent = fleet.add("a")
    admin.post("images/", {"name": "debian", "url": "http://127.0.0.1/d.qcow2", "sha256": "a" * 64})
    fleet.run("vm", image="debian", ssh_keys=[f" {KEY}\n"], user_data="#!/bin/sh\n", extra_specs={"hw:x": "1"})
    box = fleet.run("box", kind="container", image="ghcr.io/a/b:1", command=["serve", ""], environment={"A": "b"})
    given = {each.name: each for each in agent.client.sync(Holdings()).assignments}
    vm = given["vm"]
    assert (vm.image.sha256, vm.ssh_keys, vm.user_data) == ("a" * 64, [KEY], "#!/bin/sh\n")
    assert vm.extra_specs == {"hw:x": "1"}
    expected = {"image": "ghcr.io/a/b:1", "command": ["serve", ""], "environment": {"A": "b"}}
    assert dict(given["box"].container) == expected == {field: box[field] for field in expected}
    assert fleet.used("a") == 2
    assert list(admin.patch("requests/box/", {"command": ["other"]}, 409)["errors"]) == ["command"]
    assert admin.patch("requests/box/", {"name": "renamed"})["image"] == "ghcr.io/a/b:1"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"ssh_keys": ["hello"]}, "ssh_keys.0"),
        ({"ssh_keys": [f"{KEY}\n{KEY}"]}, "ssh_keys.0"),
        ({"ssh_keys": ["-----BEGIN OPENSSH PRIVATE KEY-----"]}, "ssh_keys.0"),
        ({"user_data": "x" * 70_000}, "user_data"),
        ({"command": ["sh"]}, "command"),
        ({"image": "docker.io/library/nginx"}, "image"),
        ({"kind": "container", "user_data": "x"}, "user_data"),
        ({"kind": "container", "image": "Not An Image"}, "image"),
        ({"kind": "container", "environment": {"A=B": "c"}}, "environment"),
        ({"kind": "container", "command": ["x" * 60_000] * 2}, "environment"),
    ],
)
def test_bad_input_names_its_field(admin, fields, field):
    assert list(admin.request("x", expect=400, **fields)["errors"]) == [field]
