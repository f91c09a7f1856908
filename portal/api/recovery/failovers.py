from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Readable
from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import Reply
from scheduler.actions.recovery import failovers as actions
from scheduler.queries.recovery import failovers as queries


class Failovers(Readable):
    queries, view = queries, queries.FailoverView
    ordering = ("sequence",)

    @action(["get"], detail=True)
    @shape(Page[queries.FailoverStepView])
    def steps(self, request: Request, reference: str) -> Response:
        """What was done or left undone, for the host and for each guest, and why."""
        return Response({"results": queries.steps(self.find(reference)), "next": None})

    @action(["post"], detail=True)
    @shape(queries.FailoverView)
    def proceed(self, request: Request, reference: str) -> Response:
        """Power the host off now, whatever held that back. Its guests are restarted once it is confirmed off."""
        return self.change(reference, lambda tx, failover: Reply(self.show(actions.proceed(tx, failover))))

    @action(["post"], detail=True)
    @shape(queries.FailoverView)
    def dismiss(self, request: Request, reference: str) -> Response:
        """Leave the host and its guests alone until it has been back."""
        return self.change(reference, lambda tx, failover: Reply(self.show(actions.dismiss(tx, failover))))
