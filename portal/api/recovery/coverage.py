from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.resources import Listed
from portal.api.kit.shapes import Results, shape
from portal.api.kit.writing import actor_of
from scheduler.queries.recovery import coverage, reserves


class Coverage(Listed):
    queries, view = coverage, coverage.CoverageView
    ordering = ("sequence",)


class Reserves(APIView):
    @shape(Results[reserves.ReserveView])
    def get(self, request: Request) -> Response:
        """The room that aggregates keep for failures: how much, on which hosts, and what is lacking."""
        return Response({"results": reserves.describe(actor_of(request))})
