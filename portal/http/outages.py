"""A database that is away is no bug: callers get 503 and try again."""

import logging

from django.db import InterfaceError, InternalError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from scheduler.errors import Unavailable

logger = logging.getLogger(__name__)

# PostgreSQL gives InternalError when it cuts off a stalled transaction, and when it has become a standby.
DATABASE_AWAY = (OperationalError, InterfaceError, InternalError)
AWAY = (*DATABASE_AWAY, Unavailable)
RETRY_AFTER = "2"


def refusal_for(error: Exception) -> Unavailable:
    logger.error("The database did not answer: %s", error)
    if "is full" in str(error) or "No space left" in str(error):
        return Unavailable("The database's disk is full. Try again when it has room.")
    return Unavailable("The database is not answering. Try again shortly.")


class OutagePage(MiddlewareMixin):
    """For pages. REST and Placement answer in their own formats."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        refusal = refusal_for(error) if isinstance(error, DATABASE_AWAY) else error
        if not isinstance(refusal, Unavailable):
            return None
        headers = {"Retry-After": RETRY_AFTER}
        if "HX-Request" in request.headers:
            return HttpResponse(refusal.message, "text/plain; charset=utf-8", 503, headers=headers)
        page = render_to_string("503.html", {"message": refusal.message, "sent_a_form": request.method == "POST"})
        return HttpResponse(page, status=503, headers=headers)
