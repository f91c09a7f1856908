from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Resource
from portal.api.kit.shapes import Results, shape
from portal.api.kit.writing import Reply
from scheduler.actions.storage import pools as actions
from scheduler.queries.storage import pools as queries


class Pools(Resource):
    queries, view = queries, queries.PoolView
    actions_module, create_input, update_input = actions, actions.NewPool, actions.PoolChange

    @action(["get"], detail=True)
    @shape(Results[queries.MountView])
    def hosts(self, request: Request, reference: str) -> Response:
        """Which of its hosts have proved that they have it mounted."""
        return Response({"results": queries.mounts(self.actor, self.find(reference))})

    @action(["post"], detail=True)
    @shape(queries.PoolView)
    def recheck(self, request: Request, reference: str) -> Response:
        """Forget which directory it is, and have its hosts say so anew and list its files."""
        return self.change(reference, lambda tx, row: Reply(self.show(actions.recheck(tx, row))))
