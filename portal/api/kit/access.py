"""Who is calling. `request.auth` is their Actor; what they may do is up to the actions and queries."""

from typing import Any

from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from portal.accounts import identity
from portal.http import rates
from scheduler.actors import Actor


class BearerToken(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Actor] | None:
        secret = identity.bearer_secret(request.META.get("HTTP_AUTHORIZATION", ""))
        if secret is None:
            return None
        if actor := identity.of_token(secret):
            return None, actor
        raise AuthenticationFailed("The token is unknown, expired or revoked.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class Session(SessionAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        found = super().authenticate(request)
        return found and (found[0], identity.of_user(found[0]))


class KnownCaller(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        return isinstance(request.auth, Actor)


class TenantRate(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        if isinstance(request.auth, Actor):
            rates.count_call(request.auth)
        return True
