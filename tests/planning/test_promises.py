"""On seeded random fleets, what was promised is what the scheduler then does."""

from random import Random

import pytest

from scheduler.engine.rules import groups
from scheduler.queries.accounting import snapshots
from tests.planning.rollback import undone

SIZES = {"s": 1, "m": 2, "l": 4, "xl": 6}


@pytest.fixture
def populate(admin, schedule):
    def run(rng, requests):
        names = [f"h{number}" for number in range(6)]
        for name in names:
            admin.host(name, rng.choice([8, 10, 12]), rng.choice([8, 16]), enabled=name != "h5")
        for zone, members in {"east": names[::2], "west": names[1::2]}.items():
            policy = rng.choice(["spread", "pack"])
            admin.aggregate(zone, members, {"availability_zone": zone, "placement_policy": policy})
        admin.aggregate("capped", rng.sample(names, 2), {"max_instances_per_host": 4})
        for name, cpus in SIZES.items():
            admin.post("flavors/", {"name": name, "resources": {"VCPU": cpus, "MEMORY_MB": cpus}})
        admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
        wishes = [{}, {}, {}, {"zone": "east"}, {"group": "apart"}]
        wanted = [{"name": f"r{n}", "flavor": rng.choice(list(SIZES)), **rng.choice(wishes)} for n in range(requests)]
        admin.post("requests/bulk/", {"requests": wanted})
        schedule()

    return run


@pytest.mark.parametrize("seed", range(4))
def test_a_capacity_figure_is_what_is_then_placed(admin, populate, schedule, seed):
    populate(rng := Random(seed), 5)
    asked = {"flavor": rng.choice(["s", "m"]), "zone": rng.choice(["east", "west"])}
    fits = admin.get("capacity/?flavor={flavor}&zone={zone}".format(**asked))["fits"]
    before = len(admin.all("requests/?status=SCHEDULED_DEPLOY"))
    admin.post("requests/bulk/", {"requests": [asked] * (fits + 2)})
    schedule()
    assert len(admin.all("requests/?status=SCHEDULED_DEPLOY")) - before == fits > 0


def test_every_suggested_fix_gets_the_request_placed(admin, populate, schedule, work):
    tried = set()
    for seed in range(5):
        with undone():
            populate(Random(seed), 15)
            for request in admin.all("requests/?status=WAITING")[-2:]:
                path = f"requests/{request['id']}/"
                for fix in admin.get(f"{path}fixes/")["results"]:
                    with undone():
                        make(admin, fix, path, request, schedule, work)
                        assert admin.get(path)["status"] == "SCHEDULED_DEPLOY", (seed, fix)
                    tried.add(fix["kind"])
    assert tried == {"flavor", "zone", "enable_host", "moves"}


def make(admin, fix, path, request, schedule, work):
    if fix["change"]:
        admin.patch(path, fix["change"])
    elif fix["kind"] == "enable_host":
        admin.patch(f"hosts/{fix['host']}/", {"enabled": True})
    else:
        plan = admin.post("plans/", {"kind": "make_room", "request": request["id"]})
        admin.post(f"plans/{plan['id']}/apply/", {}, 200)
        for _ in fix["moves"]:
            work()
            admin.post(f"moves/{admin.all('moves/?status=MOVING')[0]['id']}/confirm/", {}, 200)
            schedule()
    schedule()


def test_an_applied_plan_leaves_every_request_where_it_said(admin, populate, carry_on, where):
    questions = [{"hosts": ["h0", "h1"]}, {"kind": "rebalance"}, {"kind": "rebalance", "goal": "empty"}]
    moved = [0] * len(questions)
    for seed in range(9):
        with undone():
            populate(rng := Random(seed), 9)
            plan, before = admin.post("plans/", questions[seed % 3]), where()
            promised = {step["request"]: step["destination"] for step in admin.all(f"plans/{plan['id']}/steps/")}
            go = {"max_concurrent": rng.randint(1, 4), "partial": True}
            ended = carry_on(admin.post(f"plans/{plan['id']}/apply/", go, 200))
            assert ended["status"] == ("INCOMPLETE" if plan["blockers"] else "DONE"), seed
            assert where() == before | promised, seed
            assert not any(groups.breach(snapshots.current(), each) for each in snapshots.current().groups.values())
            moved[seed % 3] += len(promised)
    assert min(moved) > 0
