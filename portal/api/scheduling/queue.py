"""What the Queue page shows."""

from typing import Literal

from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from portal.api.kit import paging
from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import actor_of
from scheduler.queries.scheduling import holds, shares, waiting


class Queue(APIView):
    @shape(Page[waiting.WaitingView], parameters={"project": str, "limit": paging.Limit, "after": int})
    def get(self, request: Request) -> Response:
        """The waiting requests in order, from the position past `after`. A tenant gets those of their projects."""
        actor, limit, after = (
            actor_of(request),
            paging.limit(request),
            paging.whole_number(request, "after", 0, 0, 2**31),
        )
        rest = [place for place in waiting.places(actor, request.query_params.get("project")) if place.position > after]
        more = len(rest) > limit and replace_query_param(
            request.build_absolute_uri(), "after", rest[limit - 1].position
        )
        return Response({"results": waiting.describe(actor, rest[:limit]), "next": more or None})


class Holds(APIView):
    @shape(Page[holds.HoldView])
    def get(self, request: Request) -> Response:
        """The room and the quota that are kept for waiting requests."""
        actor = actor_of(request)
        return Response({"results": holds.describe(actor, list(holds.visible(actor))), "next": None})


class Shares(APIView):
    @shape(Page[shares.ShareView])
    def get(self, request: Request) -> Response:
        """The share and the use of each project that holds something or waits for it."""
        return Response({"results": shares.describe(actor_of(request)), "next": None})


class ShareHistory(APIView):
    @shape(shares.History, parameters={"period": Literal["1h", "24h", "7d"]})
    def get(self, request: Request) -> Response:
        """What each project held and was due over a `period`: 1h (the default), 24h or 7d."""
        return Response(shares.history(actor_of(request), request.query_params.get("period", "1h")))
