from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit import paging
from portal.api.kit.resources import Resource
from portal.api.kit.shapes import Page, shape
from scheduler.actions.networks import networks as actions
from scheduler.queries.networks import interfaces
from scheduler.queries.networks import networks as queries


class Networks(Resource):
    queries, view = queries, queries.NetworkView
    actions_module, create_input, update_input = actions, actions.NewNetwork, actions.NetworkChange
    ordering = ("name", "id")
    named_within_project = True
    admins_only = False

    @shape(Page[interfaces.AddressView], parameters={"limit": paging.Limit, "cursor": str, "project": str})
    @action(["get"], detail=True)
    def addresses(self, request: Request, reference: str) -> Response:
        """Those that are given, oldest first. On a shared network tenants see only their own."""
        found, next_url = paging.page(request, interfaces.on_network(self.actor, self.find(reference)), ("id",))
        return Response({"results": interfaces.describe_addresses(found), "next": next_url})
