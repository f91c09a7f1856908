"""Migrate, resize and evacuate. A move holds both ends until it is confirmed or reverted, or fails."""

import copy
from collections import Counter
from dataclasses import dataclass, replace
from uuid import UUID

from scheduler import redaction
from scheduler.actions.accounting import ledger, quotas, searches
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import move_records, move_steps
from scheduler.actions.workloads.admission import Admission, RequestChange
from scheduler.actors import Actor
from scheduler.engine.decide import Decision
from scheduler.engine.explanation import Explanation
from scheduler.engine.moves import MoveSpec, decide_move
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict, Forbidden
from scheduler.inputs import Amounts, Input, Reference
from scheduler.models import Move, MoveStatus, Provider, Request
from scheduler.queries import lookup
from scheduler.queries.fleet import abilities
from scheduler.queries.moves import allowed_steps, legs, movability
from scheduler.queries.scheduling import forks
from scheduler.queries.teams import thresholds
from scheduler.queries.teams.thresholds import ApprovalNeeded
from scheduler.queries.workloads import locks, requests
from scheduler.redaction import redacted


class NewMove(Input):
    """With nothing given, it is a migration to the best other host."""

    host: Reference | None = None
    """For admins. Every rule still applies, but it need not be among the request's candidate hosts."""
    flavor: Reference | None = None
    resources: Amounts = {}
    """Laid over the amounts that it has."""
    evacuate: bool = False
    """An admin's word that the present host is off. The guest is built anew, and keeps only its disks in pools."""
    auto_confirm: bool = False
    """Confirm as soon as the guest has arrived."""


@dataclass(frozen=True)
class Planned:
    """What a caller knows that has weighed this move together with others."""

    host: str | None = None
    with_group: bool = False
    """The rest of the request's affinity group leaves the host too."""
    optional: bool = False
    """The guest could as well stay, so the move is refused if it would worsen a soft rule."""
    is_done: bool = False
    """Other tools have made the move, and it is only recorded."""


@dataclass(frozen=True)
class _Proposal:
    kind: Move.Kind
    resized: Request
    move_spec: MoveSpec
    decision: Decision


def start(
    tx: Write, request: Request, data: NewMove, planned: Planned | None = None, *, approved: Amounts | None = None
) -> Move:
    """It may grow past the project's threshold as far as the `approved` amounts."""
    tx.actor.require_member(request.project_id)
    proposal = _propose(tx.actor, tx.snapshot, request, data, planned or Planned())
    if not (planned and planned.is_done) and (cause := _needs_approval(request, proposal, approved)):
        raise ApprovalNeeded.of(cause, proposal.resized.resources)
    return _begin(tx, request, data, proposal)


def _needs_approval(request: Request, proposal: _Proposal, approved: Amounts | None = None) -> str | None:
    granted = Counter(request.resources) | Counter(approved)
    return thresholds.cause(request.project, proposal.resized.resources, granted)


def explain(actor: Actor, request: Request, data: NewMove) -> Explanation:
    """The move, begun and rolled back. It does not fit if the quota or another guard would refuse it."""
    return searches.retrying(lambda: _try_out(actor, request, data))


def _try_out(actor: Actor, request: Request, data: NewMove) -> Explanation:
    proposal = None
    try:
        with ledger.write(actor, dry_run=True) as tx:
            # The caller's row may be stale, and must not be changed.
            request = requests.find(actor, str(request.id))
            proposal = _propose(actor, tx.snapshot, request, data, Planned())
            cause = _needs_approval(request, proposal)
            if proposal.decision.host:
                _begin(tx, request, data, proposal)
    except Conflict as refusal:
        if proposal is None:
            raise
        refused = proposal.decision.explanation.copy()
        refused.update({"fits": False, "host": None, "reason": refusal.message})
        return _shown(actor, Decision(refused, refusal.message))
    shown = _shown(actor, proposal.decision).copy()
    if cause:
        shown["note"] = f"{cause} {shown.get('note') or ''}".strip()
    return shown


def _begin(tx: Write, request: Request, data: NewMove, proposal: _Proposal) -> Move:
    decision, topology = proposal.decision, tx.snapshot.topology
    if decision.host is None:
        raise Conflict(str(_shown(tx.actor, decision)["reason"]), code="no_host_fits")
    source, destination = topology.provider(proposal.move_spec.host), topology.provider(decision.host)
    proposal.resized.off_leased_hosts = movability.leaves_leased_hosts(tx.snapshot, request, destination.id)
    move = Move(
        request=request,
        kind=proposal.kind,
        owner=tx.actor.name,
        auto_confirm=data.auto_confirm,
        by_agents=destination.state != Provider.State.UNMANAGED,
        source_id=UUID(source.id),
        destination_id=UUID(destination.id),
        before=move_records.end_of(request, source.name, proposal.move_spec.allocation),
        after=move_records.end_of(proposal.resized, destination.name, decision.allocation),
        explanation=decision.explanation,
        created_at=tx.now,
        status_at=tx.now,
    )
    # A disk in a pool is replaced by the evacuation itself, and a revert must not replace it again.
    if request.rebuild and not request.root_pool_id:
        move.before["rebuild"] = request.rebuild
    move_steps.change(tx, move, MoveStatus.MOVING)
    quotas.check(tx)
    tx.audit("move", move, _audited(move.before), _audited(move.after), f"began to {move.kind}")
    return move


@redacted
def _shown(actor: Actor, decision: Decision) -> Explanation:
    return redaction.with_reason(decision.explanation, decision.tenant_reason)


def _propose(actor: Actor, snapshot: Snapshot, request: Request, data: NewMove, planned: Planned) -> _Proposal:
    for field, doing in (("host", "name a host"), ("evacuate", "evacuate")):
        if getattr(data, field) and not actor.is_admin:
            raise Forbidden(f"Only an admin may {doing}.", field=field)
    named = data.host and lookup.resolve(Provider.objects.filter(is_host=True), data.host, "host")
    resized = _resized(Admission(actor, snapshot), request, data)
    resize = _size(resized) != _size(request)
    if resize:
        locks.require_unlocked(request, "resized")
    kind = Move.Kind.EVACUATE if data.evacuate else Move.Kind.RESIZE if resize else Move.Kind.MIGRATE
    reason = movability.why_not(request, Move.Kind.RESIZE if resize and request.lease_id else kind)
    if reason := reason or _why_no_shrink(request, resized, kind):
        raise Conflict(reason, code="move_under_way" if request.move_id else "move_refused")
    if kind == Move.Kind.MIGRATE and (data.flavor or data.resources) and not named:
        raise Conflict(f"{request.name} has that size already.", code="same_size")
    [move_spec] = movability.move_specs([resized], evacuate=data.evacuate)
    failed = request.moves.filter(status=MoveStatus.FAILED).values_list("destination_id", flat=True)
    demand = replace(
        move_spec.demand,
        candidate_hosts=frozenset([str(named.id)]) if named else None,
        failed_hosts=move_spec.demand.failed_hosts | frozenset(map(str, failed)),
    )
    move_spec = replace(
        move_spec, demand=demand, resize=resize, with_group=planned.with_group, optional=planned.optional
    )
    if planned.host:
        move_spec = replace(move_spec, planned_hosts=frozenset([planned.host]))
    fork = forks.for_weighing(snapshot)
    decision = decide_move(fork, move_spec) if planned.host else _search(fork, move_spec)
    if (
        kind == Move.Kind.RESIZE
        and decision.host not in (None, move_spec.host)
        and (reason := movability.why_not(request))
    ):
        raise Conflict(f"The new size needs another host. {reason}", code="move_refused")
    return _Proposal(kind, resized, move_spec, decision)


def _search(fork: Snapshot, move_spec: MoveSpec) -> Decision:
    def find(earlier: tuple[str, Decision] | None) -> tuple[str, Decision]:
        if earlier is None:
            return fork.stamp, decide_move(fork, move_spec)
        stamp, decision = earlier
        if stamp == fork.stamp or decision.host is None:
            return earlier
        only_there = replace(move_spec.demand, candidate_hosts=frozenset([decision.host]))
        still_holds = decide_move(fork, replace(move_spec, demand=only_there)).allocation == decision.allocation
        return earlier if still_holds else find(None)

    return searches.search((move_spec.demand, move_spec.host), find)[1]


def _resized(admission: Admission, request: Request, data: NewMove) -> Request:
    resized = copy.copy(request)
    if data.flavor:
        admission.apply(resized, RequestChange(flavor=data.flavor, resources={}))
    if data.flavor or data.resources:
        # A new flavor replaces the request's own amounts in the classes that it sizes.
        sized = resized.resources | resized.flavor_resources if data.flavor else {}
        kept = {name: amount for name, amount in request.own_resources.items() if name not in sized}
        admission.apply(resized, RequestChange(resources=kept | data.resources))
    return resized


def _size(request: Request) -> tuple:
    return request.flavor_id, request.flavor_specs, request.resources


def _why_no_shrink(request: Request, resized: Request, kind: Move.Kind) -> str | None:
    assert request.host
    if resized.resources.get(legs.DISK, 0) >= request.resources.get(legs.DISK, 0):
        return None
    if kind == Move.Kind.EVACUATE:
        return (
            "An evacuation keeps a root disk that is in a pool, so it cannot shrink." if request.root_pool_id else None
        )
    return abilities.why_not(request.host, request.kind, "shrink_disk")


def _audited(end: dict) -> dict[str, object]:
    return {"host": end["host"], "flavor": end["size"]["flavor_name"], "resources": end["size"]["resources"]}


def confirm(tx: Write, move: Move) -> Move:
    """Frees the old end. On unmanaged hosts it is also the word that the guest has arrived."""
    before = _require(tx, move, "confirm")
    if move.status == MoveStatus.MOVING:
        move_steps.arrive(tx, move, confirmed=True)
    elif move.status == MoveStatus.AWAITING_CONFIRM:
        move_steps.change(tx, move, MoveStatus.CONFIRMED)
    tx.audit("move", move, before, _progress(move), "confirmed")
    return move


def revert(tx: Write, move: Move) -> Move:
    """Agents must first take the guest back, so with them the move is MOVING again until they have."""
    before = _require(tx, move, "revert")
    if move.status == MoveStatus.AWAITING_CONFIRM:
        (move_steps.turn_back if move.by_agents else move_steps.arrive)(tx, move)
    elif move.status == MoveStatus.MOVING and not move.arrived:
        move_steps.change(tx, move, MoveStatus.REVERTED)
    tx.audit("move", move, before, _progress(move), "reverted")
    return move


def abandon(tx: Write, move: Move, cause: str = "a host went down, and an admin gave up on it.") -> Move:
    """An admin's word that the host which a leg waits for is off. The guest counts as where it was last known to be."""
    before = _require(tx, move, "abandon")
    if legs.role_of(move, move.here_id) == "drop" or legs.was_sent(move):
        move_steps.arrive(tx, move)
    else:
        move_steps.fail_leg(tx, move, cause)
    tx.audit("move", move, before, _progress(move), "abandoned")
    return move


def _require(tx: Write, move: Move, doing: str) -> dict[str, object]:
    allowed_steps.require(tx.actor, move, doing)
    return _progress(move)


def _progress(move: Move) -> dict[str, object]:
    return {"status": str(move.status)}
