"""JSON in and out."""

from collections.abc import Mapping
from typing import IO, Any

import orjson
from django.conf import settings
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer

from scheduler.errors import Invalid, TooLarge


def encode(data: Any) -> bytes:
    return orjson.dumps(data, option=orjson.OPT_UTC_Z)


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping | None = None) -> Any:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if len(body := stream.read(limit + 1)) > limit:
            raise TooLarge(f"The body is larger than {limit // 2**20} MB.")
        try:
            return orjson.loads(body)
        except orjson.JSONDecodeError as error:
            raise Invalid(f"The body is not valid JSON: {error}.", code="malformed_json") from None


class MergePatchParser(JsonParser):
    media_type = "application/merge-patch+json"


class JsonRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Mapping | None = None
    ) -> bytes:
        return b"" if data is None else encode(data)


class AlwaysJson(DefaultContentNegotiation):
    def select_renderer(self, request: Any, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type
