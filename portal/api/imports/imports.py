from typing import Literal

from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.dry_runs import WithImpact, with_impact
from portal.api.kit.shapes import File, shape
from portal.api.kit.writing import Reply, actor_of, write
from portal.http.downloads import download
from scheduler.actions.imports import imports
from scheduler.errors import Invalid
from scheduler.files import FORMATS, KINDS, limits, read_file
from scheduler.files.table import check_limit
from scheduler.queries.imports import exports

Kind = Literal[KINDS]  # type: ignore[valid-type]
Format = Literal[FORMATS]  # type: ignore[valid-type]


def file_body(request: Request) -> bytes:
    if request.content_type.startswith("multipart/"):
        raise Invalid("Send the file itself as the body, not a form. With curl, use --data-binary @FILE.")
    declared = request.META.get("CONTENT_LENGTH", "")
    check_limit(int(declared) if declared.isdecimal() else 0, limits.MAX_BYTES, "bytes")
    return request._request.read(limits.MAX_BYTES + 1)


class ImportResult(imports.ImportSummary, WithImpact):
    pass


class Import(APIView):
    @shape(ImportResult, takes=File, parameters={"kind": Kind, "encoding": str})
    def post(self, request: Request, kind: str) -> Response:
        """Create or update rows by name, from a file sent as the body. All rows are stored or none."""
        imports.require_allowed(actor_of(request), kind)
        body = file_body(request)
        file = read_file(kind, body, request.query_params.get("encoding"))
        return write(request, lambda tx: Reply({**imports.import_file(tx, file), **with_impact(tx)}), body=body)


class Export(APIView):
    @shape(File, parameters={"kind": Kind, "format": Format})
    def get(self, request: Request, kind: str) -> HttpResponse:
        """Every row of this kind that you may see, as a file that imports again."""
        format = request.query_params.get("format", "csv")
        return download(exports.export(actor_of(request), kind, format), kind, format)
