"""An agent says which guests it has, and gets its work. The lock is taken only if that is news to the ledger."""

from collections.abc import Callable
from functools import partial

from scheduler.actions.accounting import restores
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents, unknown_guests
from scheduler.actors import Actor
from scheduler.agent.protocol import Holdings, Work
from scheduler.errors import Unavailable
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet import assignments, comparison

_TRIES = 3


def sync(actor: Actor, holdings: Holdings, write: Callable[[Actor, Callable[[Write], None]], None]) -> Work:
    for _ in range(_TRIES):
        with snapshots.one_state():
            head, agent = snapshots.head(), agents.own(actor)
            compared = comparison.compare(head, agent, holdings)
            if not compared.is_news:
                return assignments.work(head, agent, holdings, compared)
        write(actor, partial(_store_news, holdings=holdings))
        if holdings.last_seen:
            holdings = holdings.model_copy(update={"last_seen": comparison.milestone(snapshots.head())})
    raise Unavailable("The host's guests keep changing in the ledger. Try again shortly.")


def _store_news(tx: Write, holdings: Holdings) -> None:
    agent = agents.own(tx.actor)
    compared = comparison.compare(tx.ledger, agent, holdings)
    if compared.rollback:
        restores.note_rollback(tx, f"{agent.host.name} {compared.rollback}")
        compared = comparison.compare(tx.ledger, agent, holdings)
    unknown_guests.forget(tx, compared.gone)
    unknown_guests.store(tx, compared.changed)
    if compared.is_first:
        placed = agent.host.requests.values_list("id", flat=True)
        there = {*holdings.by_id(), *(each.id for each in holdings.foreign)}
        missing = set(map(str, set(placed) - there)) - agent.inherited.keys()
        agent.compared_revision, agent.missing = tx.ledger.doubted_revision, sorted(missing)
        agent.save(update_fields=["compared_revision", "missing"])
        agents.ask_to_sync(tx, [agent.host_id])
        if tx.ledger.review:
            tx.retry_waiting()  # No address is given until every host has reported.
    elif compared.arrived:
        agent.missing = sorted(set(agent.missing) - compared.arrived)
        agent.save(update_fields=["missing"])
