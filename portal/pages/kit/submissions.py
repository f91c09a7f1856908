"""Makes a form safe to send twice. Each rendered form has a key, under which the write that saves it stores its result.

A repeat gets that result, and does nothing.
"""

import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import orjson
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRedirect

from portal.http import writes
from portal.pages.kit.digests import digest
from scheduler.actions.accounting import idempotency
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.accounting.retention import IDEMPOTENCY_WINDOW
from scheduler.errors import Conflict, Stale

SECRET_IS_GONE = "Its secret was shown once, and cannot be shown again. If you have no copy, replace it."
ALREADY_SENT = "This form was saved once already, with other values. Nothing more was saved. Send it again to go on."
TOO_OLD = "This form was opened over a day ago, so nothing was saved. Check it, and send it again."
# These differ between two sendings of the same values.
_BOOKKEEPING = ("csrfmiddlewaretoken", "version", "reviewed")

T = TypeVar("T")


@dataclass(frozen=True)
class Done:
    message: str
    url: str = ""
    """Where to go next, if not `back`."""
    unchanged: str = "Nothing changed: it was that way already."
    """Takes the place of `message` if the write turns out to have changed nothing."""
    secret_page: Callable[[], HttpResponse] | None = None
    """Shown in place of the redirect, to the first sender alone. Nothing of it is stored."""


class Repeat(Exception):
    """The form has been saved already. `page` answers with the first result."""


def new_key() -> str:
    return f"{int(time.time())}-{secrets.token_hex(16)}"


class Submission:
    """A page's `request.submission`. `key` goes into the form that it renders, as the hidden field `submission`."""

    def __init__(self, request: Any) -> None:
        self.request, self.saved = request, False
        # The preview panel posts the whole form too, but only to ask about it.
        sent = "" if request.htmx.target == "preview" else request.POST.get("submission", "")
        self.sent_key = sent if re.fullmatch("[0-9]{1,12}-[0-9a-f]{32}", sent) else ""
        self.key = self.sent_key or new_key()

    @cached_property
    def _call(self) -> idempotency.Call:
        request = self.request
        typed = {name: values for name, values in request.POST.lists() if name not in _BOOKKEEPING}
        # The key is among the values and is stored only as a hash, so it salts any password that is among them.
        content = digest([request.get_full_path(), typed, dict(request.FILES.lists())])
        return idempotency.Call.of(request.actor, f"form:{self.sent_key}", content.encode())

    def first_result(self) -> Done | None:
        """What these same values came to, if another sending of them has been saved."""
        if self.saved or not self.sent_key:
            return None
        try:
            earlier = idempotency.earlier_reply(self._call)
        except Conflict:
            return None
        return Done(**orjson.loads(earlier.body)) if earlier else None

    def write(self, perform: Callable[[Write], T], *, dry_run: bool = False) -> T:
        """The ledger's write, for a form that has not been saved. A real one ends with `finish`."""

        def unless_saved(tx: Write) -> T:
            if self.first_result():
                raise Repeat
            return perform(tx)

        result = writes.for_call(self.request, self.request.actor, unless_saved, dry_run=dry_run)
        self.saved = not dry_run
        return result

    def _require_usable_key(self) -> None:
        # Past the window its result may have been pruned, so nothing shows that it is not a repeat.
        if time.time() - int(self.sent_key.partition("-")[0]) > IDEMPOTENCY_WINDOW.total_seconds():
            self.key = new_key()
            raise Stale(TOO_OLD)
        try:
            idempotency.earlier_reply(self._call)
        except Conflict:
            self.key = new_key()
            raise Stale(ALREADY_SENT) from None

    def finish(self, tx: Write, done: Done, back: str) -> Done:
        changed = tx.delta or tx.changed_ids()
        done = replace(done, message=done.message if changed else done.unchanged, url=done.url or back)
        if self.sent_key:
            self._require_usable_key()
            message = f"{done.message} {SECRET_IS_GONE}" if done.secret_page else done.message
            idempotency.remember(tx, self._call, 302, orjson.dumps({"message": message, "url": done.url}).decode())
        return done

    def respond(self, done: Done) -> HttpResponse:
        if done.secret_page:
            return done.secret_page()
        messages.success(self.request, done.message)
        return (HttpResponseClientRedirect if self.request.htmx else redirect)(done.url)
