import random
from itertools import combinations

import pytest

from scheduler.actions.accounting import ledger
from scheduler.actions.scheduling import commits, passes
from scheduler.actors import SCHEDULER
from tests.leases.clock import at
from tests.placement.clients import new_id

pytestmark = pytest.mark.usefixtures("clock")
AFTER_GRACE = 8 + 121 / 3600


@pytest.fixture
def victims(admin):
    return lambda: {request["name"] for request in admin.all("requests/") if request["preempt_at"]}


@pytest.mark.both_databases
def test_a_victim_is_warned_stopped_and_only_then_replaced(admin, tenant, place, tick, placed, placement):
    host = admin.host("h", 8)["id"]
    victim = place("victim", 4, by=tenant, preemptible=True)
    newcomer = place("secret", 8, priority=5)
    assert newcomer["queue"] == {
        "position": 1,
        "expected_start": at(8 + 2 / 60),
        "holding": True,
    }
    assert admin.get("requests/secret/explanation/")["victims"] == ["shop/victim"]
    [warning] = [event for event in tenant.all("events/") if event["type"] == "preempting"]
    assert warning["data"]["preempt_at"] == newcomer["queue"]["expected_start"]
    tick(8 + 119 / 3600)
    assert tenant.get("requests/victim/")["status"] == "SCHEDULED_DEPLOY"
    tick(AFTER_GRACE)
    assert tenant.get("requests/victim/")["status"] == "REQUESTED_DELETE"
    tick(12)
    assert (placed(), place("even-higher", 4, priority=9)["host"]) == ({"victim"}, None)
    placement.claim(new_id(), {host: {"VCPU": 1}}, expect=409)
    admin.report(victim["id"], "DELETED")
    tick(12.01)
    assert placed() == {"secret"}
    ended = tenant.get(f"requests/{victim['id']}/")
    assert (ended["status"], "preempted" in ended["reason"]) == ("DELETED", True)
    assert "secret" not in str([ended, tenant.all("events/")])


@pytest.mark.parametrize(
    "guest", [{"priority": 0}, {"priority": 5, "preemptible": True}, {"priority": 6, "preemptible": True}]
)
def test_only_a_preemptible_guest_of_lower_priority_is_taken(admin, place, victims, guest):
    admin.host("h", 4)
    place("guest", 4, **guest)
    place("newcomer", 4, priority=5)
    assert victims() == set()


@pytest.mark.parametrize("newcomer", [{"resources": {"VCPU": 7}}, {"extra_specs": {"disk": "ssd"}}, {"wait": False}])
def test_nobody_is_taken_unless_the_newcomer_then_fits(admin, place, victims, newcomer):
    admin.host("h", 8)
    place("fixed", 2)
    place("spot", 6, preemptible=True)
    place("newcomer", 6, priority=5, **newcomer)
    assert victims() == set()


@pytest.mark.parametrize("seed", range(12))
def test_the_victims_are_the_fewest_and_then_the_lowest_in_priority(admin, schedule, place, victims, seed):
    dice, guests = random.Random(seed), {}
    for host in "abc":
        sizes = [(dice.randint(1, 4), dice.randint(1, 4) * 1024, dice.randint(-3, 1)) for _ in range(5)]
        admin.host(host, sum(size[0] for size in sizes), sum(size[1] for size in sizes))
        guests[host] = {f"{host}{number}": size for number, size in enumerate(sizes)}
        for name, (cpus, memory, priority) in guests[host].items():
            size = {"VCPU": cpus, "MEMORY_MB": memory}
            admin.request(name, resources=size, priority=priority, preemptible=True, candidate_hosts=[host])
    schedule()
    cpus, memory = dice.randint(3, 7), dice.randint(3, 7) * 1024
    place("newcomer", resources={"VCPU": cpus, "MEMORY_MB": memory}, priority=1)

    def cost(sizes):
        enough = sum(each[0] for each in sizes) >= cpus and sum(each[1] for each in sizes) >= memory
        return (len(sizes), max(each[2] for each in sizes)) if enough and all(each[2] < 1 for each in sizes) else None

    every = (some for there in guests.values() for size in range(1, 6) for some in combinations(there.values(), size))
    assert cost([guests[name[0]][name] for name in victims()]) == min(filter(None, map(cost, every)), default=None)


def test_of_equal_victims_the_one_that_loses_least_work_goes(admin, place, go_to, victims):
    admin.host("h", 4)
    place("long-running", 2, preemptible=True)
    go_to(20)
    place("just-started", 2, preemptible=True)
    place("newcomer", 2, priority=1)
    assert victims() == {"just-started"}


def test_each_newcomer_gets_victims_of_its_own_and_a_batch_all_that_it_needs(admin, place, schedule, victims):
    for host in "abcde":
        admin.host(host, 4)
        place(f"on-{host}", 4, preemptible=True, candidate_hosts=[host])
    urgent = {"resources": {"VCPU": 4}, "priority": 1}
    admin.post("requests/bulk/", {"requests": [urgent] * 2})
    schedule()
    assert len(victims()) == 2
    admin.post("requests/bulk/", {"requests": [urgent] * 4, "atomic": True})
    schedule()
    assert len(victims()) == 2
    admin.post("requests/bulk/", {"requests": [urgent] * 2, "atomic": True})
    admin.patch("hosts/a/", {"facts": {"any": "change"}})
    schedule()
    assert len(victims()) == 4


def test_room_that_comes_by_itself_costs_no_victim(admin, place, victims):
    admin.host("a", 4)
    admin.host("b", 4)
    place("spot", 4, preemptible=True)
    place("going", 4)
    admin.delete("requests/going/", 202)
    assert place("first", 4, priority=1)["queue"]["holding"]
    assert victims() == set()
    place("second", 4, priority=1)
    assert victims() == {"spot"}


@pytest.mark.parametrize("how", ["deleted", "placed elsewhere"])
def test_a_victim_is_spared_if_its_room_is_no_longer_needed(admin, place, tick, victims, placed, how):
    admin.host("h", 4)
    place("victim", 4, preemptible=True)
    place("newcomer", 4, priority=1)
    admin.delete("requests/newcomer/", 202) if how == "deleted" else admin.host("new", 4)
    tick(AFTER_GRACE)
    assert (victims(), admin.get("requests/victim/")["status"]) == (set(), "SCHEDULED_DEPLOY")
    assert [claim["ends_at"] for claim in admin.all("claims/?host=h")] == [None]
    assert "spared" in [event["type"] for event in admin.all("events/")]


@pytest.mark.both_databases
def test_a_requeued_request_keeps_its_name_and_its_place(admin, tenant, place, tick, finish, placed):
    admin.patch("projects/shop/", {"quota": {"VCPU": 8}})
    admin.host("h", 4)
    first = place("job", 4, by=tenant, preemptible=True, requeue=True, tags=["kept"], max_runtime=9000)
    place("behind", 4, by=tenant, max_runtime=9000)
    place("newcomer", 4, priority=1)
    tick(AFTER_GRACE)
    for _ in range(2):
        admin.report(first["id"], "DELETED")
    tick(9)
    again = tenant.get("requests/job/")
    assert (again["id"] != first["id"], again["tags"], again["queue"]["position"]) == (True, ["kept"], 1)
    finish("newcomer")
    assert (placed(), tenant.get("requests/job/")["runs_until"]) == ({"job"}, at(11.5))


@pytest.mark.parametrize("hours", [8, AFTER_GRACE])
def test_a_victim_that_its_owner_deletes_is_not_requeued(admin, place, tick, finish, hours):
    admin.host("h", 4)
    place("job", 4, preemptible=True, requeue=True)
    place("newcomer", 4, priority=1)
    tick(hours)
    finish("job")
    assert [(each["name"], each["host"]) for each in admin.all("requests/")] == [("newcomer", "h")]


def test_guests_of_leases_and_guests_on_the_move_are_left_alone(admin, place, book, victims):
    for name in "abc":
        admin.host(name, 4)
    book("l", 8, 12, 4)
    place("leased", 4, lease="l", preemptible=True)
    place("moving", 4, preemptible=True)
    move = admin.post("requests/moving/move/", {})
    place("newcomer", 4, priority=1)
    assert victims() == set()
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    place("second", 4, priority=1)
    assert victims() == {"moving"}
    admin.host("new", 4, enabled=False)
    assert "being preempted" in admin.post("requests/moving/move/", {}, 409)["detail"]


def test_a_newcomer_over_its_quota_preempts_nobody(admin, tenant, place, victims):
    admin.patch("projects/shop/", {"quota": {"VCPU": 2}, "queue_over_quota": True, "max_priority": 9})
    admin.host("h", 4)
    place("spot", 4, preemptible=True)
    assert "quota" in place("newcomer", 4, by=tenant, priority=9)["reason"]
    assert victims() == set()


def test_a_victim_that_began_to_move_during_the_pass_is_not_taken(admin, place, schedule, victims):
    admin.host("a", 4)
    place("spot", 4, preemptible=True)
    admin.host("b", 4)
    admin.request("newcomer", 4, priority=1, candidate_hosts=["a"])
    done = passes.decide_pass(10)
    admin.post("requests/spot/move/", {})
    with ledger.write(SCHEDULER) as tx:
        commits.commit(tx, done)
    schedule()
    assert (victims(), admin.get("requests/newcomer/")["status"]) == (set(), "WAITING")


def test_dry_runs_and_fixes_name_the_victims_to_admins_only(admin, tenant, place, victims):
    admin.patch("projects/shop/", {"max_priority": 3})
    admin.host("h", 4)
    place("secret", 4, preemptible=True)
    urgent = {"resources": {"VCPU": 4}, "priority": 3}
    for explanation in (
        admin.post("explain/", urgent, 200),
        admin.post("requests/?dry_run=true", urgent)["explanation"],
    ):
        assert (explanation["victims"], bool(explanation["expected_start"])) == (["admin/secret"], True)
    told = tenant.post("explain/", urgent, 200)
    assert "preempted" in told["reason"] and "secret" not in str(told)
    place("mine", 4, by=tenant)
    [fix] = tenant.get("requests/mine/fixes/")["results"]
    assert (fix["change"], "secret" in str(fix), victims()) == ({"priority": 1}, False, set())
    assert "admin/secret" in admin.get("requests/mine/fixes/")["results"][0]["summary"]
    tenant.patch("requests/mine/", fix["change"])
    place("unrelated", 99)
    assert victims() == {"secret"}


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_preempted_machine_is_wiped_and_then_goes_to_the_newcomer(admin, place, tick, victims, placed, is_installed):
    admin.post("hosts/", {"name": "m", "kind": "baremetal", "inventory": {"VCPU": 8}})
    victim = place("victim", kind="baremetal", preemptible=True)
    if is_installed:
        admin.report(victim["id"], "RUNNING")
    place("newcomer", kind="baremetal", priority=5)
    assert victims() == {"victim"}
    tick(AFTER_GRACE)
    admin.report(victim["id"], "DELETED")
    place("even-higher", kind="baremetal", priority=9)
    assert placed() == set()
    admin.post("machines/m/report/", {"status": "succeeded", "wipe": 1}, 200)
    tick(8.1)
    assert placed() == {"newcomer"}


def test_a_victim_that_is_still_deploying_gives_up_its_turn_among_the_hosts_deploys(admin, place, victims):
    admin.host("h", 4)
    admin.aggregate("one-at-a-time", ["h"], {"max_io_ops_per_host": "1"})
    place("victim", 4, preemptible=True)
    place("newcomer", 4, priority=5)
    assert victims() == {"victim"}


def test_a_fix_offers_the_lowest_priority_that_is_enough(admin, tenant, place):
    admin.host("h", 4)
    admin.patch("projects/shop/", {"max_priority": 1000})
    place("guest", 4, preemptible=True, priority=6)
    place("mine", 4, by=tenant)
    assert [fix["change"] for fix in tenant.get("requests/mine/fixes/")["results"]] == [{"priority": 7}]
