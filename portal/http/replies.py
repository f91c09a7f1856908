from dataclasses import dataclass
from typing import Any, Self

from django.http import HttpResponse

Environ = dict[str, Any]
REQUEST_ID = "moorage.request_id"
"""Its key in an environ."""


@dataclass
class Reply:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @classmethod
    def of(cls, response: HttpResponse) -> Self:
        body = response.content
        return cls(response.status_code, [*response.items(), ("Content-Length", str(len(body)))], body)
