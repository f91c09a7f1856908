from collections.abc import Callable

from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, actor_of, write
from scheduler.actions.accounting import held_orders as actions
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import guest_adoption
from scheduler.inputs import parse
from scheduler.queries.accounting import held_orders


def _change(request: Request, perform: Callable[[Write], object]) -> Response:
    def reply(tx: Write) -> Reply:
        perform(tx)
        return Reply(held_orders.review_of(tx.actor, tx.ledger))

    return write(request, reply)


class Review(APIView):
    @shape(held_orders.ReviewView)
    def get(self, request: Request) -> Response:
        """What waits for an admin after a restore, a rollback or a jump of the clock."""
        return Response(held_orders.review(actor_of(request)))


class Reattach(APIView):
    @shape(held_orders.ReviewView)
    def post(self, request: Request) -> Response:
        """Re-attach up to 100 unknown guests that are their request's only known copy."""
        return _change(request, guest_adoption.reattach_all)


class Finish(APIView):
    @shape(held_orders.ReviewView, takes=actions.Finish)
    def post(self, request: Request) -> Response:
        """Finish the review. Every order that is still held goes ahead."""
        data = parse(actions.Finish, request.data)
        return _change(request, lambda tx: actions.finish(tx, data))


class Proceed(APIView):
    @shape(held_orders.ReviewView)
    def post(self, request: Request, kind: str, id: str) -> Response:
        """Let one held order through."""
        return _change(request, lambda tx: actions.proceed(tx, kind, id))


class Drop(APIView):
    @shape(held_orders.ReviewView)
    def post(self, request: Request, kind: str, id: str) -> Response:
        """Drop one held order, so that it is never carried out."""
        return _change(request, lambda tx: actions.drop(tx, kind, id))
