"""The one Django view behind each of these APIs: version, caller, route, and errors in that API's format."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from portal.http.protocols import as_refusal, handler_for
from portal.openstack import callers, errors
from portal.openstack.calls import Call, NotServed
from portal.operations import logs
from scheduler.actors import Actor
from scheduler.errors import Invalid, NotFound

Handler = Callable[..., HttpResponse]
Routes = Mapping[str, Mapping[str, Handler]]
"""Path → method → handler. The first path that matches counts."""
_NOBODY = callers.Caller(Actor("", ""))


@dataclass
class Service:
    name: str
    """Its path, and its type in the catalog."""
    version: str
    routes: Routes
    """Under the version."""
    open_routes: Routes
    """Under the name. They need no token, and find their callers themselves."""
    not_served: Mapping[str, str] = field(default_factory=dict)
    """A pattern for paths that the real service has → what to tell the caller."""
    negotiate: Callable[[HttpRequest, dict[str, str]], int] = lambda request, headers: 0
    """Gives the microversion, and adds the reply's headers."""

    @cached_property
    def patterns(self) -> dict[str, re.Pattern[str]]:
        return {route: re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/\\x00]+)", route)) for route in self.routes}

    def view(self) -> Handler:
        @csrf_exempt
        def serve(request: HttpRequest, path: str = "") -> HttpResponse:
            request_id = logs.request_id.get() or logs.new_request_id()
            headers = {"x-openstack-request-id": request_id, "Cache-Control": "no-store"}
            try:
                response = self._answer(request, path, headers)
            except Exception as error:
                refusal = (
                    Invalid(str(error)) if isinstance(error, SuspiciousOperation) else as_refusal(error, request_id)
                )
                response = errors.reply_for(self.name, refusal)
            for name, value in headers.items():
                response[name] = value
            return response

        return serve

    def _answer(self, request: HttpRequest, path: str, headers: dict[str, str]) -> HttpResponse:
        base, path = f"{request.path.removesuffix(path).rstrip('/')}/{self.version}", path.strip("/")
        if handlers := self.open_routes.get(path):
            return handler_for(request, handlers)(Call(request, _NOBODY, base))
        version, _, path = path.partition("/")
        if version != self.version:
            raise NotFound(f"There is no such route. This API is under {base}/.")
        microversion = self.negotiate(request, headers)
        call = Call(request, callers.of(request), base, microversion)
        if scoped := re.fullmatch(r"([0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/(.+)", path):
            call, path = replace(call, caller=callers.in_project(call.caller, scoped[1])), scoped[2]
        if request.method not in ("GET", "HEAD") and not path.endswith("/action"):
            call.actor.require_writable()
        for route, pattern in self.patterns.items():
            if (match := pattern.fullmatch(path)) and (request.method in self.routes[route] or not self._lacks(path)):
                return handler_for(request, self.routes[route])(call, **match.groupdict())
        raise NotServed(why) if (why := self._lacks(path)) else NotFound("There is no such route.")

    def _lacks(self, path: str) -> str | None:
        return next((why for pattern, why in self.not_served.items() if re.match(pattern, path)), None)
