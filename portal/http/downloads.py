from django.http import HttpResponse
from django.utils.http import content_disposition_header

from scheduler.files import CONTENT_TYPES


def download(content: bytes, name: str, format: str) -> HttpResponse:
    """An export, which browsers save as `name.format`."""
    disposition = content_disposition_header(True, f"{name}.{format}")
    return HttpResponse(content, CONTENT_TYPES[format], headers={"Content-Disposition": disposition})
