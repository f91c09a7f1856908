"""Random events on hosts with parts. After each, what the guests have is checked against the hosts and the ledger."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from scheduler import tasks
from scheduler.agent.client import Refused
from scheduler.agent.drivers.base import DriverError
from scheduler.agent.hardware.messages import claims_of
from scheduler.models import Claim, Move, Request
from scheduler.models.moves import OPEN
from scheduler.queries.accounting import invariants
from tests.hardware.calls import DEDICATED, HUGE, TWO_NODES
from tests.reviews.calls import later
from tests.seeds import SCALE, SEED

SIZES = {
    "plain": (1, 0, {}),
    "gpu": (1, 1, {}),
    "gpus": (2, 2, TWO_NODES),
    "cores": (2, 0, DEDICATED),
    "near": (1, 1, DEDICATED | {"hw:pci_numa_affinity_policy": "required"}),
    "all": (2, 1, DEDICATED | TWO_NODES | HUGE),
}
EVENTS = 100


def check(agents):
    assert invariants.breaches() == []
    moves = dict(Request.objects.values_list("id", "move_id"))
    held = Counter()
    for *key, amount in Claim.objects.values_list("consumer_id", "provider__name", "resource_class", "amount"):
        held[tuple(key)] += amount
    for agent in agents:
        stock, used = {part.key: part.inventory for part in agent.reported.parts}, Counter()
        for id in agent.driver.guests.all():
            record = agent.guests.records.get(id)
            for key, amounts in claims_of(record.hardware).items():
                for name, amount in amounts.items():
                    used[key, name] += amount
                    place = f"{agent.plan.name}_{key}", name
                    assert amount <= held[id, *place] + held[moves[id], *place], (record.name, place)
        assert all(amount <= stock[key][name] for (key, name), amount in used.items() if name != "NUMA_THREAD")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEED, SEED + 2 * SCALE))
def test_no_guest_has_a_part_that_it_does_not_claim(add, fleet, admin, schedule, settings, seed):
    settings.PREEMPTION_GRACE_SECONDS, settings.HOLD_AFTER_SECONDS = 0, 0
    chance, agents = random.Random(seed), [add(name, gpus=4, cores=8, huge_mb=4096) for name in "abc"]
    for name, (cpus, gpus, specs) in SIZES.items():
        amounts = {"VCPU": cpus, "MEMORY_MB": 1024, "PGPU": gpus}
        admin.post("flavors/", {"name": name, "resources": amounts, "extra_specs": specs})
    admin.post("images/", {"name": "debian"})
    admin.post("leases/", {"name": "course", "flavor": "near", "count": 2, "end": later(3600)})

    def attempt(method, path, body=None):
        assert admin.call(method, path, body).status_code < 500

    def on_some(rows, method, path, body=None):
        if ids := list(rows.order_by("created_at").values_list("id", flat=True)):
            attempt(method, path.format(chance.choice(ids)), body)

    def submit():
        flavor = {"flavor": chance.choice(list(SIZES))}
        wishes = [flavor, flavor | {"preemptible": True}, flavor | {"priority": 5}, {"lease": "course"}]
        attempt("POST", "requests/", chance.choices(wishes, [2, 3, 2, 1])[0] | {"image": "debian"})

    def move():
        wish = {"flavor": chance.choice(list(SIZES))} if chance.random() < 0.7 else {}
        movable = placed.filter(status__in=["RUNNING", "STOPPED"], lease=None, move_id=None)
        on_some(movable, "POST", "requests/{}/move/", wish | chance.choice([{}, {"host": chance.choice("abc")}]))

    def work():
        agent = chance.choice(agents)
        agent.simulation.failing = {chance.choice([None] * 8 + ["create", "send", "resize"])}
        for step in agent.steps():
            with suppress(Refused, DriverError):
                step()
        agent.simulation.failing = set()

    placed, moving = Request.objects.exclude(host=None), Move.objects.filter(status__in=OPEN)
    events = {
        submit: 2,
        move: 4,
        work: 12,
        lambda: on_some(moving, "POST", "moves/{}/" + chance.choice(["confirm/", "revert/"])): 3,
        lambda: on_some(placed, "POST", "requests/{}/power/", {"action": chance.choice(["stop", "start"])}): 2,
        lambda: on_some(placed, "POST", "requests/{}/rebuild/", {"image": "debian"}): 1,
        lambda: on_some(placed, "DELETE", "requests/{}/"): 1,
        lambda: chance.choice(agents).start(): 1,
        tasks.keep_time: 1,
    }
    for _ in range(6):
        submit()
    fleet.settle()
    for event in chance.choices(list(events), list(events.values()), k=EVENTS):
        event(), schedule()
        check(agents)
    fleet.settle()
    check(agents)
    assert Move.objects.exists()
