from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Resource
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, flag
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.storage import volumes as actions
from scheduler.models import Volume
from scheduler.queries.storage import volumes as queries


class Volumes(Resource):
    queries, view = queries, queries.VolumeView
    actions_module, create_input, update_input = actions, actions.NewVolume, actions.VolumeChange
    ordering = ("created_at", "id")
    named_within_project = True
    admins_only = False

    @shape(None, status=204, parameters={"force": bool})
    def destroy(self, request: Request, reference: str) -> Response:
        """Where agents serve its pool, it is DELETING until one of them has removed its file."""
        force = flag(request, "force")

        def delete(tx: Write, volume: Volume) -> Reply:
            actions.delete(tx, volume, force=force)
            return Reply(status=204)

        return self.change(reference, delete)
