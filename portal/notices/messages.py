"""Sends each user's gathered notices as one e-mail and one chat message. Only `send` waits on the network."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.mail import EmailMessage
from django.db import transaction
from django.utils import timezone
from django.utils.text import Truncator

from portal.http import own_address
from portal.notices import chat, notices, resets
from portal.notices.models import Inbox, Notice
from scheduler import encryption
from scheduler.errors import Refusal

logger = logging.getLogger(__name__)
BUSY_FOR = timedelta(minutes=5)
RETRIES = [timedelta(seconds=each) for each in (10, 60, 300, 1800, 7200, 21600)]
NOTICES_IN_A_MESSAGE = 50


@dataclass
class Post:
    inbox: Inbox
    due: dict[str, list[Notice]]
    """By channel."""
    reset: tuple[str, str] | None
    errors: dict[str, str] = field(default_factory=dict)


def take_due(most: int) -> list[Post]:
    now = timezone.now()
    due = Inbox.objects.filter(due_at__lte=now, busy_until__lte=now).order_by("due_at")
    return list(filter(None, map(_take, list(due.values_list("pk", flat=True)[:most]))))


@transaction.atomic
def _take(user_id: UUID) -> Post | None:
    now, own = timezone.now(), Inbox.objects.filter(pk=user_id)
    if not own.filter(due_at__lte=now, busy_until__lte=now).update(busy_until=now + BUSY_FOR, gathering_since=None):
        return None
    inbox, theirs = own.select_related("user").get(), Notice.objects.filter(user_id=user_id).order_by("time")
    theirs.filter(is_open=True).update(is_open=False)
    due = {channel: list(theirs.filter(**{f"{channel}_due": True})) for channel in ("email", "chat")}
    return Post(inbox, due, resets.letter(inbox.user) if inbox.reset_due and resets.may_reset(inbox.user) else None)


def text_of(found: Sequence[Notice]) -> tuple[str, str]:
    """The subject and the body."""
    views, parts = [notices.view_of(notice) for notice in found], []
    for view in views[:NOTICES_IN_A_MESSAGE]:
        items = view["items"] if view["count"] > 1 else []
        rest = [f"- and {view['count'] - len(items):,} more"] if items and view["count"] > len(items) else []
        parts.append([view["title"], *(f"- {item['text']}" for item in items), *rest, own_address.link(view["path"])])
    parts.append([f"All your notices, and your choice of them: {own_address.link('/notices/')}"])
    subject = Truncator(" ".join(views[0]["title"].split())).chars(120)
    more = f" (and {len(views) - 1:,} other notice{'s' * (len(views) > 2)})" if len(views) > 1 else ""
    return subject + more, "\n\n".join("\n".join(lines) for lines in parts) + "\n"


async def send(post: Post) -> None:
    user = post.inbox.user
    letters = [*filter(None, [post.reset]), *([text_of(post.due["email"])] if post.due["email"] else [])]
    if letters and user.is_active and user.email and settings.SENDS_EMAIL:
        try:
            await asyncio.to_thread(_mail, user.email, letters)
        except (OSError, ValueError) as error:
            logger.warning("Cannot send e-mail to user %s: %s", user.name, error)
            post.errors["email"] = "The mail server could not be reached, or refused the message."
    if post.due["chat"] and user.is_active and post.inbox.chat:
        try:
            problem = await chat.send(encryption.decrypt(post.inbox.chat), *text_of(post.due["chat"]))
        except Refusal as refusal:
            problem = refusal.message
        post.errors |= {"chat": problem} if problem else {}


def _mail(address: str, letters: Sequence[tuple[str, str]]) -> None:
    for subject, body in letters:
        EmailMessage(f"[Moorage] {subject}", body, to=[address], headers={"Auto-Submitted": "auto-generated"}).send()


@transaction.atomic
def finish(post: Post) -> None:
    if not (inbox := Inbox.objects.select_for_update().filter(pk=post.inbox.pk).first()):
        return
    retrying = post.errors if inbox.failures < len(RETRIES) else {}
    for channel, found in post.due.items():
        if found and channel not in retrying:
            sent = Notice.objects.filter(user_id=inbox.pk, is_open=False, **{f"{channel}_due": True})
            sent.update(**{f"{channel}_due": False})
    if "email" not in retrying and inbox.reset_asked_at == post.inbox.reset_asked_at:
        inbox.reset_due = False
    inbox.busy_until = timezone.now()
    if not (inbox.gathering_since or (inbox.reset_due and "email" not in retrying)):
        inbox.due_at = inbox.busy_until + RETRIES[inbox.failures] if retrying else None
    inbox.failures = inbox.failures + 1 if retrying else 0
    inbox.errors = {channel: error for channel, error in inbox.errors.items() if not post.due[channel]} | post.errors
    inbox.save(update_fields=["reset_due", "busy_until", "due_at", "failures", "errors"])
