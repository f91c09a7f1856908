"""The ledger's side of the etcd bridge. Its hosts are unmanaged ones, for which the bridge reports."""

from collections.abc import Mapping
from dataclasses import asdict

from scheduler.actions.accounting import projects
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import aggregates, hosts, providers
from scheduler.actions.moves import moves
from scheduler.actions.workloads import reports, requests
from scheduler.actions.workloads.admission import NewRequest
from scheduler.engine.metadata import TRAIT_PREFIX
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.errors import Conflict
from scheduler.inputs import parse
from scheduler.models import Aggregate, EtcdKey, Project, Provider, Request, Status
from scheduler.models.moves import OPEN
from scheduler.models.requests import STARTING

AGGREGATE = "etcd"
TRAIT = "CUSTOM_ETCD"
GATE = {f"{TRAIT_PREFIX}{TRAIT}": "required"}
"""As a spec it keeps the bridge's VMs on its hosts. As metadata it keeps off them what nothing there would start."""


def ensure_project(tx: Write, name: str) -> Project:
    return Project.objects.filter(name=name).first() or projects.create(tx, parse(projects.NewProject, {"name": name}))


def put_host(tx: Write, name: str, totals: Mapping[str, int], *, alive: bool) -> None:
    """What an admin set on the host stays: its ratios, reserves, other classes, traits, aggregates and disabling."""
    host = Provider.objects.filter(name=name).first() or providers.new(name)
    if not host.is_host or host.state != Provider.State.UNMANAGED:
        raise Conflict(f"The name {name} belongs to a host with an agent, or to another provider.", code="name_taken")
    known = None if host._state.adding else tx.snapshot.topology.provider(str(host.id))
    inventory = {each: asdict(held) for each, held in known.inventories.items()} if known else {}
    for each, total in totals.items():
        held = inventory.get(each, {})
        inventory[each] = held | {"total": total, "reserved": min(held.get("reserved", 0), total)}
    traits = {*(known.traits if known else ()), TRAIT} - {DISABLED_TRAIT} | (set() if alive else {DISABLED_TRAIT})
    change = {"inventory": inventory, "traits": sorted(traits)}
    if not known or TRAIT not in known.traits:
        change["aggregates"] = [*(known.aggregates if known else ()), str(_aggregate(tx).id)]
    hosts.update(tx, host, parse(hosts.HostChange, change))


def _aggregate(tx: Write) -> Aggregate:
    found = Aggregate.objects.filter(name=AGGREGATE).first()
    return found or aggregates.create(tx, parse(aggregates.NewAggregate, {"name": AGGREGATE, "metadata": GATE}))


def admit(tx: Write, key: str, fingerprint: str, wanted: NewRequest) -> None:
    """Replaces what the key held before."""
    release(tx, key)
    request = requests.create(tx, wanted.model_copy(update={"extra_specs": wanted.extra_specs | GATE}))
    EtcdKey.objects.create(key=key, request=request, fingerprint=fingerprint)


def release(tx: Write, key: str) -> None:
    if request := Request.objects.filter(etcd_key=key).first():
        requests.delete_all(tx, [request], force=True)
    EtcdKey.objects.filter(key=key).delete()


def reports_due(request: Request, status: str) -> list[str]:
    """The reports that bring the request to the status in etcd. No other status there changes it."""
    if status == Status.STOPPED and request.status in STARTING:
        return [Status.RUNNING, Status.STOPPED]
    mirrored = status in (Status.DEPLOYING, Status.RUNNING, Status.STOPPED)
    return [status] if mirrored and request.status in reports.MAY_FOLLOW[Status(status)] else []


def follow_status(tx: Write, key: str, status: str) -> None:
    request = Request.objects.get(etcd_key=key)
    for due in reports_due(request, status):
        reports.report(tx, request, parse(reports.Report, {"status": due, "attempt": request.attempt}))


def move_due(request: Request, host: str | None, wanted: NewRequest) -> moves.NewMove | None:
    """What the tools have done to the VM's host or size, which its claim must follow."""
    assert request.host
    flavor = None if wanted.flavor in (request.flavor_name, str(request.flavor_id)) else wanted.flavor
    resized = flavor or not wanted.resources.items() <= request.own_resources.items()
    if not resized and host in (None, "", request.host.name):
        return None
    return parse(moves.NewMove, {"host": host or request.host.name, "flavor": flavor, "resources": wanted.resources})


def follow_move(tx: Write, key: str, done: moves.NewMove) -> None:
    """If an admin began this very move, that one is confirmed."""
    request = Request.objects.get(etcd_key=key)
    begun = request.moves.filter(status__in=OPEN, destination__name=done.host).first()
    moves.confirm(tx, begun or moves.start(tx, request, done, moves.Planned(with_group=True, is_done=True)))
