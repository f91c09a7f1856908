"""Takes Placement's calls to their view, past the middleware that only pages need and that would cost the most."""

from collections.abc import Callable
from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIRequest
from django.db import close_old_connections
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.middleware.security import SecurityMiddleware

from portal.http.replies import Environ, Reply
from portal.placement import front

PREFIX = "/placement/"


def guarded(view: Callable[[Any], HttpResponseBase]) -> Callable[[Environ], Reply]:
    """The view behind the checks of the Host header and of HTTPS."""

    def on_allowed_host(request: HttpRequest) -> HttpResponseBase:
        request.get_host()
        return view(request)

    inner: Any = convert_exception_to_response(on_allowed_host)
    respond: Any = convert_exception_to_response(SecurityMiddleware(inner))
    return lambda environ: Reply.of(respond(WSGIRequest(environ)))


_serve = guarded(lambda request: front.serve(request, request.path_info.removeprefix(PREFIX)))


def answer(environ: Environ) -> Reply:
    close_old_connections()
    return _serve(environ)
