from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, actor_of, write
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery import fencing as actions
from scheduler.inputs import parse
from scheduler.queries.fleet import hosts
from scheduler.queries.recovery import fencing as queries


class Fencing(APIView):
    @shape(queries.FencingView)
    def get(self, request: Request, host: str) -> Response:
        """The host's fencing method without its secrets, and the result of its latest test."""
        actor = actor_of(request)
        return Response(queries.describe(queries.find(actor, hosts.find(actor, host))))

    @shape(queries.FencingView, takes=actions.FencingMethod)
    def put(self, request: Request, host: str) -> Response:
        """Set the host's fencing method. A worker then tests it."""
        actor = actor_of(request)
        actor.require_admin("change fencing methods")
        checked = actions.check(parse(actions.FencingMethod, request.data))
        return write(
            request, lambda tx: Reply(queries.describe(actions.set_method(tx, hosts.find(actor, host), checked)))
        )

    @shape(status=204)
    def delete(self, request: Request, host: str) -> Response:
        """Remove the method. The host is no longer failed over."""

        def remove(tx: Write) -> Reply:
            actions.remove(tx, hosts.find(tx.actor, host))
            return Reply(status=204)

        return write(request, remove)


class FencingTest(APIView):
    @shape(queries.FencingView, status=202)
    def post(self, request: Request, host: str) -> Response:
        """Have a worker read the host's power, which switches nothing. `test` is pending until it has."""
        return write(
            request, lambda tx: Reply(queries.describe(actions.ask_for_test(tx, hosts.find(tx.actor, host))), 202)
        )
