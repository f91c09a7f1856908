from collections.abc import Callable
from typing import Any

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Readable
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import move_reports
from scheduler.actions.moves import moves as actions
from scheduler.agent.protocol import LegReport
from scheduler.engine.explanation import Explanation
from scheduler.inputs import parse
from scheduler.models import Move
from scheduler.queries.moves import moves as queries


class Moves(Readable):
    queries, view = queries, queries.MoveView
    ordering = ("sequence",)

    def filter_set(self) -> Any:
        return queries.filters_for(self.actor)

    def _step(self, reference: str, step: Callable[[Write, Move], Move]) -> Response:
        return self.change(reference, lambda tx, move: Reply(self.show(step(tx, move))))

    @action(["post"], detail=True)
    @shape(queries.MoveView)
    def confirm(self, request: Request, reference: str) -> Response:
        """Keep the new host and size, and free the old."""
        return self._step(reference, actions.confirm)

    @action(["post"], detail=True)
    @shape(queries.MoveView)
    def revert(self, request: Request, reference: str) -> Response:
        """Go back to the old host and size."""
        return self._step(reference, actions.revert)

    @action(["post"], detail=True)
    @shape(queries.MoveView)
    def abandon(self, request: Request, reference: str) -> Response:
        """Give an admin's word that the host which the move waits for is off."""
        return self._step(reference, actions.abandon)

    @action(["post"], detail=True)
    @shape(queries.MoveView, takes=LegReport)
    def report(self, request: Request, reference: str) -> Response:
        """Say, from a host's side, how far the move has come."""
        data = parse(LegReport, request.data)

        def take(tx: Write, move: Move) -> Reply:
            move_reports.report(tx, move, data)
            return Reply({"number": data.number, "step": data.step} if self.actor.host_id else self.show(move))

        return self.change(reference, take)

    @action(["get"], detail=True)
    @shape(Explanation)
    def explanation(self, request: Request, reference: str) -> Response:
        """Why the destination was chosen."""
        return Response(queries.explanation(self.actor, self.find(reference)))
