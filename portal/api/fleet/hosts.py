from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from portal.api.kit.resources import Resource
from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import Reply
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents
from scheduler.actions.fleet import hosts as actions
from scheduler.actions.moves import evacuations
from scheduler.inputs import parse
from scheduler.models import Provider
from scheduler.queries.fleet import agents as agent_queries
from scheduler.queries.fleet import hosts as queries
from scheduler.queries.fleet import impact, provider_trees
from scheduler.queries.moves import moves


class Evacuated(TypedDict):
    moves: list[moves.MoveView]
    left: list[evacuations.Remark]
    """Each request that stays, and why."""
    notes: list[evacuations.Remark]
    """Each request whose move gives something up, such as its candidate hosts."""
    leases: list[impact.LeaseOutcome]
    """Those that it relocates or degrades."""


class Hosts(Resource):
    queries, view = queries, queries.HostView
    actions_module, create_input, update_input = actions, actions.NewHost, actions.HostChange
    has_impact = True

    @action(["get", "delete"], detail=True)
    @shape(agent_queries.AgentView, method="GET")
    @shape(method="DELETE", status=204)
    def agent(self, request: Request, reference: str) -> Response:
        """The host's agent and what it can do. DELETE revokes its credential."""
        if request.method != "DELETE":
            return Response(agent_queries.describe(agent_queries.find(self.find(reference))))

        def revoke(tx: Write, host: Provider) -> Reply:
            agents.revoke(tx, host)
            return Reply(status=204)

        return self.change(reference, revoke)

    @action(["get"], detail=True)
    @shape(Page[provider_trees.ProviderView])
    def providers(self, request: Request, reference: str) -> Response:
        """The host, its children and the pools that serve it, each with its inventory and use."""
        return Response({"results": provider_trees.of_host(self.actor, self.find(reference)), "next": None})

    @action(["post"], detail=True)
    @shape(Evacuated, takes=evacuations.Evacuation)
    def evacuate(self, request: Request, reference: str) -> Response:
        """Rebuild elsewhere every guest of a host that is off. `left` names those that stay, and why."""
        data = parse(evacuations.Evacuation, request.data)
        self.actor.require_writable()
        found = evacuations.search(self.actor, reference)

        def start(tx: Write, host: Provider) -> Reply:
            outcome = evacuations.start(tx, host, data, found)
            started = moves.describe(self.actor, outcome.moves)
            tx.settle()
            leases = impact.of_leases(tx.before, tx.snapshot)
            return Reply(Evacuated(moves=started, left=outcome.left, notes=outcome.notes, leases=leases))

        return self.change(reference, start)
