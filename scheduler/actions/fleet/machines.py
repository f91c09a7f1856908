"""What admins and the provisioning tool do to bare metal. The rule of one owner is in `ownership`."""

from dataclasses import replace
from typing import Literal

from scheduler.actions.accounting import claims
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts, machine_ownership, providers
from scheduler.actions.scheduling import decisions
from scheduler.actions.workloads import requests, statuses
from scheduler.actions.workloads.admission import NewRequest
from scheduler.actions.workloads.reports import MAX_REASON
from scheduler.db import rows
from scheduler.engine.decide import decide
from scheduler.engine.records import DISABLED_TRAIT, Delta
from scheduler.errors import Conflict
from scheduler.inputs import Amount, Amounts, Input, Line, LongText, Name, Pairs, Reference, Time
from scheduler.models import Decision, Machine, Order, Provider, Request, Status
from scheduler.queries.accounting import reviews
from scheduler.queries.fleet import machines
from scheduler.queries.workloads import demands

READY, CLEANING, CLEAN_FAILED = Provider.State.UNMANAGED, Provider.State.CLEANING, Provider.State.CLEAN_FAILED


class WipeReport(Input):
    status: Literal["succeeded", "failed"]
    wipe: Amount
    """The number that the machine, and its `cleaning` event, gave."""
    reason: LongText = ""


class Maintenance(Input):
    maintenance: bool = True
    reason: Line = ""


class Adoption(Input):
    """With no size, the request takes all of the machine's inventory."""

    name: Name = ""
    project: Reference | None = None
    flavor: Reference | None = None
    resources: Amounts = {}
    extra_specs: Pairs = {}
    lease: Reference | None = None
    expires_at: Time | None = None


def report_wipe(tx: Write, host: Provider, data: WipeReport) -> None:
    """A wipe that failed may still be reported as a success, once the tool has tried again."""
    tx.actor.require_admin_or_service("report a wipe")
    wipe = Machine.objects.filter(host=host).values_list("wipe", flat=True).first() or 0
    dirty, wanted = host.state in (CLEANING, CLEAN_FAILED), READY if data.status == "succeeded" else CLEAN_FAILED
    if not wipe or data.wipe != wipe:
        now = f"is on wipe {wipe}" if wipe else "has had none"
        raise Conflict(f"The report is for wipe {data.wipe}, and {host.name} {now}.", code="stale_report")
    if not dirty and wanted != READY:
        raise Conflict(f"Wipe {wipe} of {host.name} has succeeded already.", code="stale_report")
    if dirty and host.state != wanted:
        machine_ownership.set_state(tx, [host], wanted, "" if wanted == READY else data.reason[:MAX_REASON])


def ask_for_wipe(tx: Write, host: Provider) -> None:
    """To try again after a failure, or to bring a withheld machine into the pool."""
    tx.actor.require_admin_or_service("ask for a wipe")
    _require_unowned(host)
    if host.state != CLEANING or reviews.is_held(tx.ledger, Order.WIPE, host):
        machine_ownership.set_state(tx, [host], CLEANING)


def set_maintenance(tx: Write, host: Provider, data: Maintenance) -> None:
    """It is a host's `enabled`. A service cannot end maintenance that an admin began."""
    tx.actor.require_admin_or_service("set maintenance")
    with providers.editing(tx, host) as edit:
        if tx.actor.is_admin:
            hosts.apply(tx, edit, hosts.HostChange(enabled=not data.maintenance, disabled_reason=data.reason))
        else:
            mark_maintenance(edit, data.maintenance, data.reason)


def mark_maintenance(edit: providers.Edit, maintenance: bool, reason: str) -> None:
    traits = edit.record.traits
    edit.set_traits(traits | {DISABLED_TRAIT} if maintenance else traits - {DISABLED_TRAIT})
    if not edit.row.disabled_by_admin:
        edit.row.disabled_reason = reason if maintenance else ""


def adopt(tx: Write, host: Provider, data: Adoption) -> Request:
    """Record that a project has the machine already. Nothing is deployed, and the request is RUNNING at once."""
    tx.actor.require_admin("adopt a machine")
    _require_unowned(host)
    if host.state in (CLEANING, CLEAN_FAILED):
        raise Conflict(f"{host.name} is waiting to be wiped, so nobody has it.", code="machine_not_ready")
    if host.state != READY:
        machine_ownership.set_state(tx, [host], READY, announce=False)
    record = tx.snapshot.topology.provider(str(host.id))
    given = {"name": host.name, **data.model_dump(exclude_defaults=True)}
    if not (data.flavor or data.resources or data.lease):
        given["resources"] = {name: min(each.capacity, each.max_unit) for name, each in record.inventories.items()}
    request = requests.create(tx, NewRequest(**given, kind="baremetal", candidate_hosts=[record.id]), as_found=True)
    # Maintenance is how one keeps a machine from others until it is adopted. Every other rule applies.
    in_service = tx.snapshot.fork()
    in_service.apply(Delta(providers={record.id: replace(record, traits=record.traits - {DISABLED_TRAIT})}))
    decision = decide(in_service, demands.demand(request))
    if not decision.host:
        steps = decision.explanation["rules"]
        cause = next(step["summary"] for step in steps if step["removed"] and not step["remaining"])
        raise Conflict(f"{host.name} cannot be adopted: {cause}.", code="no_host_fits")
    request.host, request.scheduled_at = host, tx.now
    statuses.change(tx, request, Status.RUNNING)
    consumer = decisions.consumer_for(request)
    consumer.busy = False
    claims.replace(
        tx, hold=[claims.Holding(consumer, decision.allocation, request.expires_at, adopted=True, of=request)]
    )
    statuses.store(tx, [request])
    rows.upsert([Decision(request=request, time=tx.now, explanation=decision.explanation)], ["time", "explanation"])
    tx.audit("host", host, {"request": None}, {"request": request.name}, "adopted")
    return request


def _require_unowned(host: Provider) -> None:
    if machines.owner(host):
        raise Conflict(f"{host.name} has a consumer.", code="machine_in_use")
