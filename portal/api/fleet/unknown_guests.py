from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit import paging
from portal.api.kit.shapes import Page, Results, shape
from portal.api.kit.writing import Reply, actor_of, flag, write
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import guest_adoption
from scheduler.actions.fleet import unknown_guests as actions
from scheduler.actors import Actor
from scheduler.errors import Invalid
from scheduler.inputs import parse
from scheduler.models import UnknownGuest
from scheduler.queries.fleet import hosts, unknown_guests
from scheduler.queries.workloads import requests


def _find(actor: Actor, host: str, guest: str) -> UnknownGuest:
    return unknown_guests.find(actor, hosts.find(actor, host), guest)


class UnknownGuests(APIView):
    @shape(Page[unknown_guests.UnknownGuestView], parameters={"limit": paging.Limit, "cursor": str})
    def get(self, request: Request, host: str) -> Response:
        """The guests on the host that the ledger does not have there. Their room is held."""
        actor = actor_of(request)
        for name in request.query_params.keys() - paging.PARAMETERS:
            raise Invalid(f"This list has no filter '{name}'.", field=name)
        rows = unknown_guests.visible(actor).filter(host=hosts.find(actor, host))
        found, next_url = paging.page(request, rows, ("guest_id",))
        return Response({"results": unknown_guests.describe(actor, found), "next": next_url})


class OneUnknownGuest(APIView):
    @shape(unknown_guests.UnknownGuestView, takes=actions.UnknownGuestChange)
    def patch(self, request: Request, host: str, guest: str) -> Response:
        """Say whether a foreign guest is to be left alone."""
        data = parse(actions.UnknownGuestChange, request.data)

        def update(tx: Write) -> Reply:
            actions.update(tx, row := _find(tx.actor, host, guest), data)
            return Reply(unknown_guests.describe(tx.actor, [row])[0])

        return write(request, update)

    @shape(unknown_guests.UnknownGuestView, status=202, parameters={"force": bool, "delete_disks": bool})
    def delete(self, request: Request, host: str, guest: str) -> Response:
        """Have the host delete the guest. Disks that Moorage did not make stay, except with `delete_disks`.

        `force` only frees its room, for a host that is gone.
        """

        def remove(tx: Write) -> Reply:
            row = _find(tx.actor, host, guest)
            actions.remove(tx, row, force=flag(request, "force"), delete_disks=flag(request, "delete_disks"))
            return Reply(unknown_guests.describe(tx.actor, [row])[0], 202)

        return write(request, remove)


class Adoption(APIView):
    @shape(requests.RequestView, takes=guest_adoption.GuestAdoption, status=201)
    def post(self, request: Request, host: str, guest: str) -> Response:
        """Record the guest where it runs. If the ledger has its request, that request is re-attached."""
        data = parse(guest_adoption.GuestAdoption, request.data)

        def adopt(tx: Write) -> Reply:
            adopted = guest_adoption.adopt(tx, _find(tx.actor, host, guest), data)
            return Reply(requests.describe(tx.actor, [adopted])[0], 201)

        return write(request, adopt)


class BulkAdoption(APIView):
    operation_id = "hosts_unknown_guests_adopt_all"

    @shape(Results[requests.RequestView], takes=guest_adoption.BulkAdoption, status=201)
    def post(self, request: Request, host: str) -> Response:
        """Adopt up to 100 of the host's guests into one project, under their own names. All are adopted or none."""
        data = parse(guest_adoption.BulkAdoption, request.data)

        def adopt(tx: Write) -> Reply:
            adopted = guest_adoption.adopt_several(tx, hosts.find(tx.actor, host), data)
            return Reply({"results": requests.describe(tx.actor, adopted)}, 201)

        return write(request, adopt)
