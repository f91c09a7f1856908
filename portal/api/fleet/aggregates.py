from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Resource
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply
from scheduler.actions.fleet import aggregates as actions
from scheduler.inputs import parse
from scheduler.queries.fleet import aggregates as queries


class Aggregates(Resource):
    queries, view = queries, queries.AggregateView
    actions_module, create_input, update_input = actions, actions.NewAggregate, actions.AggregateChange
    has_impact = True

    @action(["post"], detail=True)
    @shape(queries.AggregateView, takes=actions.MembershipChange)
    def hosts(self, request: Request, reference: str) -> Response:
        """Add and remove hosts."""
        self.actor.require_admin("change aggregates")
        data = parse(actions.MembershipChange, request.data)
        return self.change(reference, lambda tx, row: Reply(self.written(tx, actions.change_hosts(tx, row, data))))
