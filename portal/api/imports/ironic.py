from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.imports.imports import file_body
from portal.api.kit.dry_runs import WithImpact, with_impact
from portal.api.kit.shapes import File, shape
from portal.api.kit.writing import Reply, actor_of, flag, write
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports import ironic


class SyncResult(ironic.SyncResult, WithImpact):
    pass


class IronicImport(APIView):
    @shape(SyncResult, takes=File, parameters={"prune": bool, "complete": bool})
    def post(self, request: Request) -> Response:
        """Sync machines from the JSON of `openstack baremetal node list --long --limit 0`, sent as the body.

        A prune from a listing that looks cut short is refused, unless `complete` says that it is whole.
        """
        actor_of(request).require_admin("import nodes")
        body, prune, complete = file_body(request), flag(request, "prune"), flag(request, "complete")
        listing = ironic.read(body)

        def sync(tx: Write) -> Reply:
            return Reply({**ironic.sync(tx, listing, prune=prune, complete=complete), **with_impact(tx)})

        return write(request, sync, body=body)
