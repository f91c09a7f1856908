"""A host gains an agent, hears from it what it has, and loses it."""

from collections.abc import Iterable
from dataclasses import replace
from uuid import UUID

from scheduler import events, inputs
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import host_parts, providers
from scheduler.actions.fleet.hosts import HostChange
from scheduler.actors import AGENT, Actor
from scheduler.agent.protocol import Enrolment, HostReport
from scheduler.digests import digest
from scheduler.engine import records
from scheduler.engine.rules import drivers
from scheduler.errors import Conflict, Forbidden, Invalid, NotFound
from scheduler.models import Agent, JoinToken, Provider, Status
from scheduler.queries.fleet import agents, join_tokens

# These change how the whole fleet is used, which is not for one host to say.
_ADMINS_TRAITS = (records.SHARED_POOL_TRAIT, records.DISABLED_TRAIT)


def enrol_with_token(secret: str, data: Enrolment) -> Provider:
    name = find_join_token(secret).name
    with ledger.write(Actor(f"join token {name}"[:255], AGENT)) as tx:
        return _enrol(tx, data, find_join_token(secret))


def enrol_as_admin(tx: Write, data: Enrolment) -> Provider:
    tx.actor.require_admin("enrol a host without a join token")
    return _enrol(tx, data, None)


def find_join_token(secret: str) -> JoinToken:
    token = JoinToken.objects.filter(digest=digest(secret)).first()
    if token is None:
        raise Forbidden("The join token is unknown or has been revoked.", code="bad_join_token")
    return token


def _enrol(tx: Write, data: Enrolment, token: JoinToken | None) -> Provider:
    if repeat := Agent.objects.filter(digest=digest(data.credential)).first():
        return repeat.host
    if token and (reason := join_tokens.why_unusable(token)):
        raise Forbidden(reason, code="bad_join_token")
    if not data.report.abilities:
        raise Invalid("An agent needs at least one driver.", field="report.abilities")
    host = token.host if token and token.host else _record_for(data, token)
    if host.kind != Provider.Kind.HYPERVISOR:
        raise Conflict(f"{host.name} is bare metal, which goes whole to one consumer and runs no agent.")
    agent = Agent.objects.filter(host_id=host.id).first() or Agent(host=host, inherited=_started_by_others(host))
    parts_before = HostReport.model_validate(agent.report).parts
    agent.digest, agent.enrolled_at, agent.heard_at = digest(data.credential), tx.now, tx.now
    with providers.editing(tx, host) as edit:
        _take_report(edit, agent, data.report)
        if token:
            edit.set_aggregates({*edit.record.aggregates, *(str(each.id) for each in token.aggregates.all())})
    host_parts.take_report(tx, host, parts_before, data.report.parts)
    agent.save()
    if token:
        token.uses += 1
        token.save(update_fields=["uses"])
    tx.audit("host", host, {"agent": None}, {"agent": agents.describe(agent)["drivers"]}, "enrolled")
    tx.emit(events.HOST_ENROLLED, events.Named(id=host.id, name=host.name), host_id=host.id)
    return host


def _record_for(data: Enrolment, token: JoinToken | None) -> Provider:
    name = inputs.parse(HostChange, {"name": data.name}).name
    host = Provider.objects.filter(name=name).first()
    if host is None:
        return providers.new(name)
    allowed = token.adopt_unmanaged and host.state == Provider.State.UNMANAGED if token else data.adopt
    if host.is_host and allowed:
        return host
    raise Conflict(
        f"There is already a host named {name} ({host.state}), and this agent is not the one it knows. To take over "
        f"that record with its claims, enrol with a token from `moorage join-token --host {name}`. For a separate "
        "host, give another --name.",
        code="host_name_taken",
        field="name",
    )


def _started_by_others(host: Provider) -> dict[str, int]:
    if host._state.adding:
        return {}
    started = host.requests.exclude(status=Status.SCHEDULED_DEPLOY)
    return {str(request_id): attempt for request_id, attempt in started.values_list("id", "attempt")}


def report_host(actor: Actor, report: HostReport) -> Provider:
    """Takes the lock only if something has changed."""
    if not report.abilities:
        raise Invalid("An agent needs at least one driver.", field="abilities")
    agent = own(actor)
    is_known = agent.report == _stored(report) and agent.host.state == Provider.State.UP
    if is_known and not host_parts.has_leftovers(agent.host, report.parts):
        return agent.host
    with ledger.write(actor) as tx:
        agent = own(actor)
        parts_before = HostReport.model_validate(agent.report).parts
        with providers.editing(tx, agent.host) as edit:
            _take_report(edit, agent, report)
        host_parts.take_report(tx, agent.host, parts_before, report.parts)
        agent.heard_at = tx.now
        agent.save(update_fields=["report", "heard_at"])
    return agent.host


def own_host_id(actor: Actor) -> UUID:
    if actor.host_id is None:
        raise Forbidden("Only a host's agent may do this.")
    return actor.host_id


def own(actor: Actor) -> Agent:
    agent = Agent.objects.select_related("host").exclude(digest=None).filter(host_id=own_host_id(actor)).first()
    if agent is None:
        raise NotFound("The host has been deleted, or its credential revoked.")
    return agent


def ask_to_sync(tx: Write, host_ids: Iterable[UUID]) -> None:
    for host_id in host_ids:
        name = tx.snapshot.topology.provider(str(host_id)).name
        tx.emit(events.HOST_SYNC, events.Named(id=host_id, name=name), host_id=host_id)


def _take_report(edit: providers.Edit, agent: Agent, report: HostReport) -> None:
    """The agent owns what it has reported, and nothing else. Ratios, reserves and what admins added stay."""
    before = HostReport.model_validate(agent.report)
    given = {"inventory": report.model_dump()["inventory"], "traits": report.traits, "facts": _facts(report)}
    checked = inputs.parse(HostChange, given)
    resource_names.check_classes(checked.inventory, "inventory")
    resource_names.check_traits(checked.traits, "traits")
    for trait in set(checked.traits).intersection(_ADMINS_TRAITS):
        raise Invalid(f"Only an admin may set {trait}.", field="traits")

    inventories = dict(edit.record.inventories)
    for name, supply in checked.inventory.items():
        known = inventories.get(name, records.Inventory(supply.total, supply.reserved))
        inventories[name] = replace(known, total=supply.total, reserved=min(known.reserved, supply.total))
    edit.set_inventories(inventories)
    edit.set_traits(edit.record.traits.difference(before.traits).union(checked.traits))
    dropped = drivers.AGENT_FACTS.union(before.facts)
    edit.row.facts = {name: value for name, value in edit.row.facts.items() if name not in dropped} | checked.facts
    edit.row.state = Provider.State.UP
    agent.report = _stored(report)


def _facts(report: HostReport) -> dict[str, str]:
    facts = dict(report.facts)
    for kind, ability in report.abilities.items():
        facts[drivers.driver_fact(kind)] = ability.driver
        if ability.needs_image:
            facts[drivers.image_fact(kind)] = "true"
        if ability.features:
            facts[drivers.features_fact(kind)] = " ".join(sorted(ability.features))
    return facts


def _stored(report: HostReport) -> dict:
    return report.model_dump(mode="json", exclude={"inventory": {"__all__": {"reserved"}}})


def revoke(tx: Write, host: Provider) -> None:
    """The host is down until an agent adopts it. Its guests may well be running, so their claims stay."""
    tx.actor.require_admin("revoke a host's credential")
    agent = agents.find(host)
    tx.audit("host", host, {"revoked": agent.digest is None}, {"revoked": True}, "revoked")
    agent.digest = None
    agent.save(update_fields=["digest"])
    with providers.editing(tx, host):
        host.state = Provider.State.DOWN
    tx.emit(events.HOST_REVOKED, events.Named(id=host.id, name=host.name), host_id=host.id)
