from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.shapes import fields_of, shape
from portal.api.kit.writing import actor_of
from scheduler.inputs import parse
from scheduler.queries.planning import capacity


def _given(request: Request) -> dict[str, Any]:
    actor_of(request).require_fleet_view()
    return {name: text for name, text in request.query_params.items() if text}


class Capacity(APIView):
    @shape(capacity.CapacityView, parameters=fields_of(capacity.CapacityQuestion))
    def get(self, request: Request) -> Response:
        """How many more requests of a flavor would be placed, what limits them, and what would be stranded."""
        return Response(capacity.answer(actor_of(request), parse(capacity.CapacityQuestion, _given(request))))


class CapacityTable(APIView):
    @shape(capacity.CapacityRows, parameters=fields_of(capacity.TableQuestion))
    def get(self, request: Request) -> Response:
        """The same answer for each flavor, zone, aggregate or project."""
        return Response(capacity.table(actor_of(request), parse(capacity.TableQuestion, _given(request))))
