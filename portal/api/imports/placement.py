from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.imports.imports import file_body
from portal.api.kit.shapes import shape
from portal.api.kit.writing import actor_of, flag, require_known_parameters
from portal.placement.remote import Reader
from scheduler.actions.imports import placement_copy
from scheduler.inputs import Input, parse_json


class RecordedReplies(Input):
    replies: dict[str, str]
    """The service's reply to each GET, by path."""


class PlacementImport(APIView):
    @shape(placement_copy.CopyReport, takes=RecordedReplies, parameters={"prune": bool})
    def post(self, request: Request) -> Response:
        """Store what `moorage import placement` has read from a Placement service. A repeat changes nothing."""
        actor = actor_of(request)
        actor.require_admin("import from Placement")
        require_known_parameters(request)
        source = Reader(parse_json(RecordedReplies, file_body(request)).replies).contents()
        report = placement_copy.copy(actor, source, prune=flag(request, "prune"), dry_run=flag(request, "dry_run"))
        return Response(vars(report))
