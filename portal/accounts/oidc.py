"""Single sign-on by OpenID Connect: the code flow with PKCE, through Authlib."""

import logging
import ssl
from datetime import timedelta
from functools import cache
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from portal.accounts import oidc_users
from scheduler.errors import Forbidden, Invalid, Refusal, Unavailable

logger = logging.getLogger(__name__)
# Groups are read at login, so this is how long a change at the provider can take to reach the portal.
SESSION_LIFE = timedelta(hours=12)
TIMEOUT_SECONDS = 5
_NEXT = "sign_on_next"


def offered(request: HttpRequest) -> dict[str, bool]:
    """A context processor, for the login page."""
    return {"sign_on_offered": bool(settings.OIDC_ISSUER)}


@require_GET
@never_cache
def begin(request: HttpRequest) -> HttpResponse:
    from authlib.common.errors import AuthlibBaseError

    provider, path = _provider(), reverse("sign-on-callback")
    wanted = request.GET.get("next", "")[:2000]
    request.session[_NEXT] = wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else "/"
    callback = settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
    try:
        return provider.authorize_redirect(request, callback)
    except (AuthlibBaseError, OSError, RuntimeError, ValueError) as error:
        return _refused(request, _provider_away(error))


@require_GET
@never_cache
def finish(request: HttpRequest) -> HttpResponse:
    try:
        user = oidc_users.admit(_claims(request))
    except Refusal as refusal:
        return _refused(request, refusal)
    destination = request.session.pop(_NEXT, "/")
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(SESSION_LIFE)
    return redirect(destination)


def _claims(request: HttpRequest) -> dict[str, Any]:
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    provider = _provider()
    issuer = settings.OIDC_ISSUER.rstrip("/")
    expected = {
        "iss": {"essential": True, "values": [issuer, f"{issuer}/"]},
        "aud": {"essential": True, "value": settings.OIDC_CLIENT_ID},
    }
    try:
        token = provider.authorize_access_token(request, claims_options=expected)
        if not (claims := token.get("userinfo")):
            raise Invalid("The provider sent no ID token. MOORAGE_OIDC_SCOPES must include openid.")
        if oidc_users.groups_in(claims) is None and "userinfo_endpoint" in provider.server_metadata:
            # Authlib refuses an answer that is about another subject.
            claims = {**provider.userinfo(token=token), **claims}
    except (AuthlibBaseError, JoseError) as error:
        logger.warning("A sign-on was refused: %s", error)
        if error.error == "access_denied":
            raise Forbidden("The sign-on provider did not let you in.") from None
        raise Invalid("The provider's answer could not be verified, or was used already. Start again.") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise _provider_away(error) from None
    return dict(claims)


def _provider() -> Any:
    if not settings.OIDC_ISSUER:
        raise Http404
    return _client(settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET)


@cache
def _client(issuer: str, client_id: str, secret: str) -> Any:
    # Authlib is slow to load, and most installations never need it.
    from authlib.integrations.django_client import OAuth

    system = ssl.get_default_verify_paths()
    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=secret or None,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": settings.OIDC_SCOPES,
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
            "verify": system.cafile or system.capath or True,
        },
    )


def _provider_away(error: Exception) -> Refusal:
    logger.error("The sign-on provider did not answer properly: %s: %s", type(error).__name__, error)
    return Unavailable("The sign-on provider is not answering. Try again shortly, or log in with a password.")


def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return render(request, "accounts/oidc_refused.html", {"message": refusal.message}, status=refusal.status)
