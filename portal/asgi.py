"""HTTP goes through Django's WSGI handler on a fixed set of threads, which is about 2 ms quicker than its ASGI one."""

import io
import os
from collections.abc import Iterable
from typing import Any

from a2wsgi import WSGIMiddleware
from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_django = get_wsgi_application()

from portal import wakeups  # noqa: E402
from portal.live import pulse  # noqa: E402
from portal.live.routing import websockets  # noqa: E402

MAX_CHUNKED_BODY = 64 * 2**20


def _http(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    # Django takes a body that has no Content-Length to be empty.
    if "HTTP_TRANSFER_ENCODING" in environ and not environ.get("CONTENT_LENGTH"):
        body = environ["wsgi.input"].read(MAX_CHUNKED_BODY + 1)
        if len(body) > MAX_CHUNKED_BODY:
            start_response("413 Content Too Large", [("Content-Type", "text/plain")])
            return [b"The body is larger than 64 MB."]
        environ |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
    return _django(environ, start_response)


wakeups.install()
application = ProtocolTypeRouter(
    {
        "http": WSGIMiddleware(_http, workers=settings.HTTP_THREADS),  # type: ignore[arg-type]
        "websocket": websockets,
        "lifespan": pulse.lifespan,
    }
)
