from pydantic import NonNegativeInt
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView
from typing_extensions import TypedDict

from portal.api.kit import paging
from portal.api.kit.shapes import shape
from portal.api.kit.writing import actor_of
from scheduler.errors import Gone
from scheduler.inputs import parse
from scheduler.queries.accounting import events, snapshots


class EventPage(TypedDict):
    results: list[events.EventView]
    next: str | None
    revision: int


class Events(APIView):
    @shape(EventPage, parameters={"after": NonNegativeInt, "prefix": str, "limit": paging.Limit})
    def get(self, request: Request) -> Response:
        """Events after a revision, oldest first. `revision` in the reply is where to go on from."""
        actor, limit = actor_of(request), paging.limit(request)
        wanted = parse(events.Cursor, {name: text for name, text in request.query_params.items() if name != "limit"})
        with snapshots.one_state():
            head = snapshots.head()
            after = head.replayable_after if wanted.after is None else wanted.after
            if not events.can_replay(head, after):
                raise Gone(f"The events after revision {after} cannot be replayed. List again.", code="relist")
            found = list(events.visible(actor, wanted.prefix).filter(revision__gt=after)[: limit + 1])
        more, found = len(found) > limit, found[:limit]
        reached = found[-1].revision if more else head.revision
        next_url = replace_query_param(request.build_absolute_uri(), "after", reached) if more else None
        return Response({"results": events.describe(actor, found), "next": next_url, "revision": reached})
