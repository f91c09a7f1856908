from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.resources import Listed
from portal.api.kit.shapes import shape
from portal.api.kit.writing import actor_of
from scheduler.queries.fleet import hosts
from scheduler.queries.load import findings, fleet, histories
from scheduler.queries.workloads import requests


class FleetLoad(APIView):
    @shape(fleet.FleetLoad)
    def get(self, request: Request) -> Response:
        """Measured use against claims over the fleet, and the busiest hosts."""
        return Response(fleet.summary(actor_of(request)))


class HostLoad(APIView):
    @shape(histories.LoadHistory, parameters={"period": histories.HostPeriod})
    def get(self, request: Request, reference: str) -> Response:
        """A host's measured use and its claims over a `period`: 6h (the default), 24h or 7d."""
        actor = actor_of(request)
        return Response(
            histories.of_host(actor, hosts.find(actor, reference), request.query_params.get("period", "6h"))
        )


class GuestLoad(APIView):
    @shape(histories.GuestLoadHistory, parameters={"period": histories.GuestPeriod, "project": str})
    def get(self, request: Request, reference: str) -> Response:
        """A guest's measured use and its claims over a `period`: 24h (the default) or 7d."""
        found = requests.find(actor_of(request), reference, request.query_params.get("project"))
        return Response(histories.of_guest(found, request.query_params.get("period", "24h")))


class LoadFindings(Listed):
    queries, view = findings, findings.FindingView
    ordering = ("request_id",)
