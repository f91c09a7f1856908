"""Who may open a page. This only keeps pages out of sight: actions and queries make their own checks."""

from collections.abc import Callable, Mapping
from datetime import UTC, tzinfo
from functools import partial, wraps
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from portal.accounts import identity
from portal.http import rates
from portal.pages.kit.badges import local_times
from portal.pages.kit.submissions import Repeat, Submission
from scheduler.actors import Actor
from scheduler.errors import Forbidden, Refusal
from scheduler.queries.accounting import snapshots

Who = Callable[[Actor], bool]
View = Callable[..., HttpResponse]
_TITLES = {403: "Not allowed", 404: "Not found"}


class PageRequest(HttpRequest):
    """What a view under `page` is given."""

    actor: Actor
    htmx: HtmxDetails
    revision: int
    submission: Submission
    view: Callable[[], HttpResponse]
    """Runs the view again."""
    only_opening: bool
    """Set while `staleness` does so."""


def everyone(actor: Actor) -> bool:
    return True


def fleet_viewers(actor: Actor) -> bool:
    return actor.sees_fleet


def account_viewers(actor: Actor) -> bool:
    return actor.sees_accounts


def admins(actor: Actor) -> bool:
    return actor.is_admin


def members(actor: Actor) -> bool:
    """Those who may write in some project."""
    return actor.is_member()


def managers(actor: Actor) -> bool:
    return actor.oversees


def require(who: Who, actor: Actor) -> None:
    if not who(actor):
        raise Forbidden("Your role does not allow this. An admin can change your role.")


def page(who: Who) -> Callable[[View], View]:
    """Needs a login, sets `request.actor` and the browser's time zone, and shows a `Refusal` as a page."""

    def decorate(view: View) -> View:
        @wraps(view)
        @never_cache
        @require_http_methods(["GET", "HEAD", "POST"])
        def guarded(request: Any, **arguments: Any) -> HttpResponse:
            if not request.user.is_authenticated:
                return _to_login(request)
            request.actor = identity.of_user(request.user)
            try:
                rates.count_call(request.actor)
            except rates.RateExceeded as refusal:
                # Plain text, since a refusal that costs as much as a page would protect nobody.
                return HttpResponse(refusal.message, "text/plain; charset=utf-8", 429, headers=refusal.headers)
            # Read before the page's data, so that its socket misses no change.
            request.revision = snapshots.head().revision
            request.submission, request.only_opening = Submission(request), False
            request.view = partial(view, request, **arguments)
            with timezone.override(browser_zone(request.COOKIES)):
                return _answer(request, who)

        return guarded

    return decorate


def _answer(request: PageRequest, who: Who) -> HttpResponse:
    submission = request.submission
    if first := submission.first_result():
        return submission.respond(first)
    try:
        require(who, request.actor)
        response = request.view()
    except Repeat:
        return _answer(request, who)
    except Refusal as refusal:
        response = _refused(request, refusal)
    # A twin that was saved meanwhile may be why this one found its object gone, or its form stale.
    first = submission.first_result()
    return submission.respond(first) if first else response


def _to_login(request: PageRequest) -> HttpResponse:
    if not request.htmx:
        return redirect_to_login(request.get_full_path())
    shown = request.htmx.current_url_abs_path or request.get_full_path()
    return HttpResponseClientRedirect(redirect_to_login(shown).url)


def browser_zone(cookies: Mapping[str, str]) -> tzinfo:
    try:
        return ZoneInfo(unquote(cookies.get("zone", "UTC")))
    except (KeyError, ValueError, OSError):
        return UTC


def _refused(request: PageRequest, refusal: Refusal) -> HttpResponse:
    message = local_times(refusal.message)
    if request.htmx:
        return HttpResponse(message, "text/plain; charset=utf-8", refusal.status)
    context = {"title": _TITLES.get(refusal.status, "That did not work"), "message": message}
    return render(request, "kit/refusal.html", context, status=refusal.status)
