from collections.abc import Callable
from typing import Any

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Readable
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, write
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.teams import approvals as actions
from scheduler.inputs import parse
from scheduler.queries.teams import approvals as queries


def decide_on(routes: Readable, reference: str, verdict: Callable[..., Any]) -> Response:
    """For the routes of a request or a lease, whose approval this is."""
    data = parse(actions.Verdict, routes.request.data)

    def decide(tx: Write, row: Any) -> Reply:
        tx.actor.require_manager(row.project_id, "decide on this")
        verdict(tx, queries.latest_of(row), data)
        return Reply(routes.show(routes.find(str(row.id))))

    return routes.change(reference, decide)


class Approvals(Readable):
    queries, view = queries, queries.ApprovalView
    ordering = ("-sequence",)

    @shape(queries.ApprovalView, takes=actions.NewApproval, status=201)
    def create(self, request: Request) -> Response:
        """Ask for more quota, or for a resize or a change to a lease that was refused with `approval_needed`."""
        data = parse(actions.NewApproval, request.data)
        return write(request, lambda tx: Reply(self.show(actions.ask(tx, data)), 201))

    @action(["post"], detail=True)
    @shape(queries.ApprovalView, takes=actions.Verdict)
    def approve(self, request: Request, reference: str) -> Response:
        """Do what was asked for. If that is refused now, it stays pending."""
        data = parse(actions.Verdict, request.data)
        return self.change(reference, lambda tx, row: Reply(self.show(actions.approve(tx, row, data))))

    @action(["post"], detail=True)
    @shape(queries.ApprovalView, takes=actions.Verdict)
    def reject(self, request: Request, reference: str) -> Response:
        """A new request then ends in ERROR, and a new lease is cancelled."""
        data = parse(actions.Verdict, request.data)
        return self.change(reference, lambda tx, row: Reply(self.show(actions.reject(tx, row, data))))

    @action(["post"], detail=True)
    @shape(queries.ApprovalView)
    def withdraw(self, request: Request, reference: str) -> Response:
        """Stop asking for a change or a quota. A new request or lease is withdrawn by deleting it."""
        return self.change(reference, lambda tx, row: Reply(self.show(actions.withdraw(tx, row))))

    @action(["get"], detail=True)
    @shape(actions.Outlook)
    def outlook(self, request: Request, reference: str) -> Response:
        """Whether it would fit if it were approved now."""
        return Response(actions.foresee(self.actor, self.find(reference)))
