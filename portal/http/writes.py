from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from django.http import HttpRequest
from django.utils import timezone

from scheduler.actions.accounting import ledger, shared_commits
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor

SHARED_BODY_BYTES = 2**14
"""A larger call writes alone, so that no small one has to wait for it to be answered."""

T = TypeVar("T")


def is_large(environ: Mapping[str, Any]) -> bool:
    size = str(environ.get("CONTENT_LENGTH", ""))
    return size.isdecimal() and int(size) > SHARED_BODY_BYTES


def for_call(request: HttpRequest, actor: Actor, perform: Callable[[Write], T], *, dry_run: bool = False) -> T:
    """The ledger's write for an HTTP call. `perform` may run on another thread."""
    if dry_run or is_large(request.META):
        with ledger.write(actor, dry_run=dry_run) as tx:
            return perform(tx)
    # Django keeps the browser's time zone with the thread.
    return shared_commits.write(actor, timezone.override(timezone.get_current_timezone())(perform))
