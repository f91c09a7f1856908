"""What the dashboard shows."""

from typing import Literal

from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import actor_of
from scheduler.queries.accounting import activity, overview


class Overview(APIView):
    @shape(overview.Overview)
    def get(self, request: Request) -> Response:
        """Capacity and use by zone and in the fullest aggregates, requests by status, and what needs attention."""
        return Response(overview.overview(actor_of(request)))


class Loads(APIView):
    @shape(Page[overview.ZoneLoads], parameters={"resource_class": str})
    def get(self, request: Request) -> Response:
        """How full each host is, by zone: in its fullest class, or in `resource_class`."""
        zones = overview.loads(actor_of(request), request.query_params.get("resource_class") or None)
        return Response({"results": zones, "next": None})


class Activity(APIView):
    @shape(activity.Activity, parameters={"period": Literal["15m", "1h", "24h", "7d"]})
    def get(self, request: Request) -> Response:
        """Queue depth, placements and time to placement over a `period`: 15m, 1h (the default), 24h or 7d."""
        return Response(activity.activity(actor_of(request), request.query_params.get("period", "1h")))
