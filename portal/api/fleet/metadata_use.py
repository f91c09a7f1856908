from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import actor_of
from scheduler.queries.fleet import metadata_use


class Metadata(APIView):
    @shape(Page[metadata_use.MetadataUse], parameters={"q": str, "key": str})
    def get(self, request: Request) -> Response:
        """Where each key and value is used, and which flavors depend on it. Filter with `q` and `key`."""
        asked = request.query_params
        uses = metadata_use.uses(actor_of(request), q=asked.get("q", ""), key=asked.get("key", ""))
        return Response({"results": uses, "next": None})
