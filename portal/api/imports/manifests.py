from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.imports.imports import file_body
from portal.api.kit.dry_runs import WithImpact, with_impact
from portal.api.kit.shapes import File, shape
from portal.api.kit.writing import Reply, actor_of, flag, write
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports import clouds, manifests
from scheduler.cloud_contents import Cloud
from scheduler.files.manifests import read_manifest, read_sections
from scheduler.inputs import parse_json


class Applied(manifests.Applied, WithImpact):
    pass


class Apply(APIView):
    @shape(Applied, takes=File, parameters={"encoding": str, "seal": str})
    def post(self, request: Request) -> Response:
        """Make what is stored match a YAML or JSON file whose keys are kinds. All of it is stored, or none."""
        actor_of(request).require_admin("apply a file")
        body, seal = file_body(request), request.query_params.get("seal")
        files = read_manifest(body, request.query_params.get("encoding"))
        return write(request, lambda tx: Reply({**manifests.apply(tx, files, seal), **with_impact(tx)}), body=body)


class CloudImport(APIView):
    @shape(Applied, takes=Cloud, parameters={"prune": bool, "seal": str})
    def post(self, request: Request) -> Response:
        """Store what `moorage import openstack` has read from a cloud."""
        actor_of(request).require_admin("import a cloud")
        body, prune, seal = file_body(request), flag(request, "prune"), request.query_params.get("seal")
        cloud = parse_json(Cloud, body)
        files = read_sections(cloud.manifest)

        def copy(tx: Write) -> Reply:
            return Reply({**clouds.copy(tx, cloud, files, prune=prune, seal=seal), **with_impact(tx)})

        return write(request, copy, body=body)
