"""Plans with `goal: load`, and the policy that makes them."""

import pytest

from scheduler.actions.accounting import ledger, reviews
from scheduler.actors import SCHEDULER
from scheduler.agent.hardware.simulated import simulated_parts
from scheduler.models import AuditEntry, Event
from tests.reviews.calls import finish, later


def heat_up(site, host="a", sizes=(3, 3, 3), **fields):
    for number, cpus in enumerate(sizes):
        site.guest(f"{host}{number}", cpus, host, **fields)


def test_it_makes_the_fewest_moves_to_the_coolest_host_and_says_why(site, admin):
    site.hosts("a", "b", "c")
    heat_up(site, sizes=(1, 2, 6))
    site.guest("other", 3, "b")
    site.guest("idle", 20, "c", busy=0)
    site.measure()
    plan = site.plan()
    assert (plan["steps"], plan["gain"]) == ([("a1", "c")], {"measure": "overload", "before": 15, "after": 0})
    [step] = admin.all(f"plans/{plan['id']}/steps/")
    assert step["reason"].startswith("Load should go from 90% to 70% on a, and from 2% to 20% on c.")
    site.carry_out(plan)
    assert (admin.get(f"plans/{plan['id']}/")["status"], admin.get("requests/a1/")["host"]) == ("DONE", "c")
    # The figures do not show the move yet, and must not cause another.
    assert site.plan()["steps"] == []
    site.measure()
    assert (site.load("a")["level"], site.load("c")["level"]) == (0.7, 0.2)


def test_it_keeps_its_budget_and_warms_no_host_nor_uses_one_without_figures(site):
    site.hosts("a", "b", "c", "d")
    heat_up(site, sizes=(1,) * 10)
    site.guest("other", 6, "b")
    site.measure(silent="cd")
    assert [host for _, host in site.plan()["steps"]] == ["b"]
    site.measure()
    assert (len(site.plan()["steps"]), len(site.plan(budget=2)["steps"])) == (3, 2)


def test_a_host_that_is_short_of_memory_is_relieved_too(site):
    site.hosts("a", "b", ram_allocation_ratio="4")
    heat_up(site, sizes=(1,) * 4, busy=1, memory_mb=15000)
    site.measure()
    assert [host for _, host in site.plan()["steps"]] == ["b"]


@pytest.mark.both_databases
def test_a_guest_rests_after_a_move_and_never_goes_back(site):
    site.hosts("a", "b")
    assert site.guest("mover", 3, None)["host"] == "a"
    site.guest("anchor-a", 8, "a")
    site.guest("anchor-b", 8, "b", busy=0)
    site.measure()
    site.carry_out(plan := site.plan())
    assert plan["steps"] == [("mover", "b")]
    site.set_busy("anchor-a", 0)
    site.set_busy("anchor-b", 100)
    site.wait(days=2)
    assert (site.load("b")["hot"], site.load("a")["hot"], site.plan()["steps"]) == (True, False, [])
    site.hosts("c")
    site.measure()
    site.carry_out(plan := site.plan())
    assert plan["steps"] == [("mover", "c")]
    site.guest("anchor-c", 8, "c")
    site.hosts("d")
    site.wait(hours=23)
    assert site.plan()["steps"] == []
    site.wait(hours=2)
    assert site.plan()["steps"] == [("mover", "d")]


@pytest.mark.parametrize("policy", ["anti-affinity", "soft-anti-affinity"])
def test_it_respects_groups(site, admin, policy):
    site.hosts("a", "b", "c")
    admin.post("groups/", {"name": "apart", "policy": policy})
    site.guest("mover", 3, "a", group="apart")
    site.guest("anchor", 8, "a")
    site.guest("rival", 1, "b", busy=0, group="apart")
    site.guest("other", 3, "c")
    site.measure()
    assert site.plan()["steps"] == [("mover", "c")]


def test_a_container_and_a_guest_with_a_device_stay(site):
    for name in "ab":
        site.fleet.add(name, 10, parts=simulated_parts({"VCPU": 10, "MEMORY_MB": 16384}, 2, devices=[("PGPU", [])]))
    site.guest("trainer", 4, "a", gpus=1)
    site.guest("container", 4, "a", kind="container", image="localhost/app:1")
    site.guest("plain", 1, "a")
    site.measure()
    assert site.plan()["steps"] == [("plain", "b")]


def test_it_takes_no_room_that_is_leased(site, admin):
    site.hosts("a", "b")
    heat_up(site)
    site.measure()
    assert len(site.plan()["steps"]) == 1
    admin.post("leases/", {"resources": {"VCPU": 10}, "count": 7, "start": later(3600), "end": later(7200)})
    assert site.plan()["steps"] == []


def test_it_takes_no_room_that_is_held(site, settings):
    settings.HOLD_AFTER_SECONDS = 0
    site.hosts("a", "b")
    heat_up(site)
    site.guest("job", 1, "b", busy=0, max_runtime=3600)
    site.measure()
    assert len(site.plan()["steps"]) == 1
    assert site.fleet.run("whole", 40)["queue"]["holding"]
    assert site.plan()["steps"] == []


@pytest.mark.parametrize(("change", "cause"), [("a", "a has cooled"), ("b", "b has become hot"), ("", "no fresh")])
def test_a_plan_whose_figures_no_longer_hold_is_stale(site, admin, change, cause):
    site.hosts("a", "b")
    site.guest("anchor", 8, "a")
    site.guest("mover", 2, "a")
    site.guest("other", 9, "b", busy=0)
    site.measure()
    plan = site.plan()
    site.set_busy(*(("anchor", 0) if change == "a" else ("other", 100)))
    site.clock.jump(600)
    site.measure(1 if change else 0)
    refusal = admin.post(f"plans/{plan['id']}/apply/", expect=409)
    assert (refusal["code"], cause in refusal["detail"]) == ("plan_stale", True)


def test_a_step_is_skipped_if_its_host_has_cooled_by_then(site, admin):
    site.hosts("a", "b")
    heat_up(site)
    site.measure()
    plan = site.plan()
    admin.post(f"plans/{plan['id']}/apply/", expect=200)
    site.set_busy("a2", 0)
    site.wait(minutes=10)
    site.carry_out()
    [step] = admin.all(f"plans/{plan['id']}/steps/")
    assert (step["status"], step["reason"], admin.all("moves/")) == ("SKIPPED", "a has cooled down.", [])


@pytest.mark.both_databases
def test_a_policy_moves_within_its_aggregate_and_its_hourly_budget_and_leaves_a_record(site, admin):
    site.hosts("a", "b", load_moves_per_hour="2")
    site.hosts("outside")
    heat_up(site, sizes=(1,) * 10)
    site.measure()
    assert site.watch() == []
    site.measure(5)
    site.watch()
    [plan] = site.watch()
    assert (plan["owner"], plan["status"], [host for _, host in site.steps(plan)]) == (
        "scheduler",
        "APPLYING",
        ["b"] * 2,
    )
    site.carry_out()
    site.guest("more", 1, "a")
    site.measure(6)
    assert (site.load("a")["hot"], len(site.watch())) == (True, 1)
    site.wait(hours=1)
    site.measure(5)
    assert len(site.watch()) == 2
    site.carry_out()
    site.measure()
    site.watch()
    assert [each.type for each in Event.objects.filter(type__in=["hot", "cooled"]).order_by("pk")] == ["hot", "cooled"]
    assert AuditEntry.objects.filter(object_id=plan["id"], actor="scheduler", verb="applied").exists()


def test_a_policy_waits_for_a_review_and_after_an_admin_has_cancelled_its_plan(site, admin):
    site.hosts("a", "b", load_moves_per_hour="5")
    heat_up(site)
    site.measure(6)
    with ledger.write(SCHEDULER) as tx:
        reviews.open_review(tx, "clock", "The clock jumped.")
    assert site.watch() == []
    finish(admin)
    [plan] = site.watch()
    admin.post(f"plans/{plan['id']}/cancel/", expect=200)
    assert len(site.watch()) == 1


def test_nothing_moves_without_a_policy_and_a_bad_one_is_refused(site, admin):
    site.hosts("a", "b")
    heat_up(site)
    site.measure(6)
    assert site.watch() == []
    for metadata in ({"load_moves_per_hour": "many"}, {"load_moves_per_hour": "1001"}, {"hot_percent": "0.8"}):
        assert "must be" in admin.post("aggregates/", {"name": "bad", "metadata": metadata}, 400)["detail"]


def test_a_plan_says_when_nothing_is_measured(admin):
    admin.host("unmanaged", 8)
    assert "No host has fresh figures" in admin.post("plans/", {"kind": "rebalance", "goal": "load"})["reason"]
