"""Guests on two small networks and a published port, so that addresses run out while everything else goes on."""

from collections import Counter

from scheduler.models import Interface, Lease, Move, Network, Request
from scheduler.models.moves import OPEN
from tests.accounting.model import queue, requests
from tests.accounting.model.run import check, event

NETWORKS = [
    {"name": "lan", "kind": "bridge", "bridge": "br0", "cidr": "10.0.0.0/29", "excluded": ["10.0.0.4-10.0.0.6"]},
    {"name": "mesh", "kind": "overlay", "cidr": "fd00::/126"},
]
WISHES = [
    {"networks": ["lan"]},
    {"networks": ["mesh"]},
    {"networks": ["mesh", "lan"]},
    {"networks": [{"network": "lan", "address": "10.0.0.2"}]},
    {"kind": "container", "image": "nginx", "ports": ["8080:80"]},
]


@event(4)
def submit_with_networks(run):
    for fields in () if Network.objects.exists() else NETWORKS:
        run.admin.post("networks/", fields)
    one = queue.job(run) if run.often(0.5) else run.chance.choice(requests.WISHES)
    one = {**one, "resources": run.size(1), **run.chance.choice(WISHES)}
    if "kind" not in one and run.often(0.2) and (lease := run.some(Lease.objects.filter(status="ACTIVE"))):
        one = {"networks": one["networks"], "lease": str(lease.id), "project": lease.project.name}
    body = {"requests": [one] * run.chance.choice([1, 2]), "atomic": run.often(0.3)}
    run.attempt("POST", "requests/bulk/", body, run.someone())
    requests.schedule(run)


@event(1)
def change_a_network(run):
    changes = [{"aggregate": name} for name in (None, "a0", "a1")]
    changes += [{"excluded": [text]} for text in ("10.0.0.1", "10.0.0.3-10.0.0.6")]
    run.attempt("PATCH", "networks/lan/", run.chance.choice(changes))


@check
def an_address_stays_with_its_guest_and_no_two_guests_have_one(run):
    given = {(row.holder_id, row.position): (row.address, row.mac) for row in Interface.objects.all()}
    placed = Request.objects.exclude(host=None).filter(networks__isnull=False)
    # A deploy that fails gives its addresses back, and the next placement may get others.
    now = {
        (each.id, len(each.failed_hosts)): [given[each.id, at] for at in range(len(each.networks))] for each in placed
    }
    before = run.changed("addresses", now)
    assert all(before[key] == now[key] for key in before.keys() & now.keys())
    in_use = Counter()
    for agent in run.agents.values():
        for id in (id for id, guest in agent.guests().items() if guest.running):
            for at, each in enumerate(agent.stepped.guests.records.get(id).interfaces):
                assert (str(each.address.ip), each.mac) == given[id, at]
                in_use[each.address] += 1
    assert max(in_use.values(), default=0) <= 1
    run.note("a guest with an address moves", Move.objects.filter(status__in=OPEN, request__in=placed).exists())
    run.note("a range is used up", Request.objects.filter(reason__contains="no free address").exists())
