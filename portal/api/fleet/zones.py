from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView
from typing_extensions import TypedDict

from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import actor_of
from scheduler.queries.fleet import hosts


class Zone(TypedDict):
    name: str


class Zones(APIView):
    @shape(Page[Zone])
    def get(self, request: Request) -> Response:
        """The zones that have hosts."""
        return Response({"results": [{"name": name} for name in hosts.zones(actor_of(request))], "next": None})
