"""Which of the guests that no agent made the ledger must hold room for."""

from collections.abc import Sequence
from uuid import UUID

from scheduler.agent.protocol import Holding
from scheduler.db.chunks import chunked
from scheduler.models import Agent, Consumer, Request


def unaccounted(agent: Agent, foreign: Sequence[Holding]) -> list[Holding]:
    """Leaves out those that have a claim already: just adopted, or started by automation or by a Placement client."""
    claimed: set[UUID] = set()
    for some in chunked([each.id for each in foreign]):
        claimed.update(Request.objects.filter(id__in=some, host_id=agent.host_id).values_list("id", flat=True))
        claimed.update(Consumer.objects.filter(id__in=some, kind=Consumer.Kind.EXTERNAL).values_list("id", flat=True))
    names: set[str] = set()
    if foreign and agent.inherited:
        for id, name, attempt in agent.host.requests.values_list("id", "name", "attempt"):
            if agent.inherited.get(str(id)) == attempt:
                names.update([name, str(id)])
    return [each for each in foreign if each.id not in claimed and each.name not in names]


def room_of(holding: Holding) -> dict[str, int]:
    """Most containers that have exited are leftovers, which never run again."""
    return {} if (holding.kind, holding.state) == ("container", "stopped") else dict(holding.resources)
