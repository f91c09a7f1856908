from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit import paging
from portal.api.kit.resources import Resource
from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import Reply, write
from portal.notices import webhooks
from portal.notices.models import Webhook
from scheduler.inputs import parse


class Webhooks(Resource):
    queries, view = webhooks, webhooks.WebhookView
    actions_module, create_input, update_input = webhooks, webhooks.NewWebhook, webhooks.WebhookChange
    ordering = ("created_at", "id")
    named_within_project = True
    admins_only = False

    def _issued(self, made: tuple[Webhook, str], status: int) -> Reply:
        return Reply(self.show(made[0]), status, secrets={"secret": made[1]})

    @shape(webhooks.IssuedWebhook, takes=webhooks.NewWebhook, status=201)
    def create(self, request: Request) -> Response:
        data = parse(webhooks.NewWebhook, request.data)
        return write(request, lambda tx: self._issued(webhooks.create(tx, data), 201))

    @action(["post"], detail=True)
    @shape(webhooks.IssuedWebhook)
    def rotate(self, request: Request, reference: str) -> Response:
        """Give it a new secret. The old one signs nothing more."""
        return self.change(reference, lambda tx, hook: self._issued(webhooks.rotate(tx, hook), 200))

    @action(["post"], detail=True)
    @shape(webhooks.WebhookView, takes=webhooks.Replay)
    def replay(self, request: Request, reference: str) -> Response:
        """Deliver again from a revision on."""
        data = parse(webhooks.Replay, request.data)
        return self.change(reference, lambda tx, hook: Reply(self.show(webhooks.replay(tx, hook, data))))

    @action(["get"], detail=True)
    @shape(Page[webhooks.DeliveryView], parameters={"limit": paging.Limit, "cursor": str})
    def deliveries(self, request: Request, reference: str) -> Response:
        """Its last 1,000 attempts, latest first."""
        found, next_url = paging.page(request, self.find(reference).deliveries.all(), ("-id",))
        return Response({"results": webhooks.describe_deliveries(found), "next": next_url})
