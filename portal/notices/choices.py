"""What each user wants to hear, and where."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from pydantic import AfterValidator, Field, StringConstraints
from typing_extensions import TypedDict

from portal.accounts import passwords, users
from portal.accounts.models import User
from portal.notices import chat, notices, topics
from portal.notices.models import Inbox, Notice
from portal.notices.notices import Item
from scheduler import encryption
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Conflict, Forbidden, Invalid
from scheduler.inputs import Input

CHANNELS = ("bell", "email", "chat")
BETWEEN_TESTS = timedelta(seconds=30)
TopicName: Any = Literal[*(topic.name for topic in topics.CHOSEN)]
ChatUrl = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2048), AfterValidator(chat.checked)]


class ChoicesChange(Input):
    email: users.Email = ""
    password: Annotated[str, StringConstraints(max_length=1024)] = ""
    """Your own, to change `email`, since whoever reads that mail can reset it."""
    chat_url: ChatUrl = ""
    """An Apprise URL. It is never read back, and an empty one removes it."""
    muted: dict[Literal["bell", "email", "chat"], Annotated[list[TopicName], Field(max_length=50)]] = {}
    """For each channel that is given, the topics that it does not carry."""


class ChoicesView(TypedDict):
    email: str
    sends_email: bool
    """Whether the server is set up to."""
    chat_service: str | None
    topics: list[str]
    """Those that can concern you."""
    muted: dict[str, list[str]]
    errors: dict[str, str]
    """By channel, why the last message failed."""


@dataclass(frozen=True)
class Verified:
    data: ChoicesChange


def user_of(actor: Actor) -> User:
    if actor.user_id is None:
        raise Forbidden("Only a user has notices.")
    return User.objects.get(id=actor.user_id)


def describe(actor: Actor) -> ChoicesView:
    user = user_of(actor)
    inbox = Inbox.objects.filter(user=user).first() or Inbox()
    return ChoicesView(
        email=user.email,
        sends_email=settings.SENDS_EMAIL,
        chat_service=inbox.chat_service or None,
        topics=[topic.name for topic in topics.CHOSEN if actor.is_admin or not topic.for_admins],
        muted={channel: inbox.muted.get(channel, []) for channel in CHANNELS},
        errors=inbox.errors,
    )


def verify(request: HttpRequest, actor: Actor, data: ChoicesChange) -> Verified:
    """Checking a password is slow on purpose, so call it before the write."""
    user = user_of(actor)
    if data.gives("email") and data.email != user.email and user.has_usable_password():
        if not data.password:
            raise Invalid("Give your password to change your e-mail address.", field="password")
        passwords.require_current(request, actor, data.password, "password")
    return Verified(data)


def update(tx: Write, verified: Verified) -> None:
    tx.actor.require_writable()
    user, data = user_of(tx.actor), verified.data
    inbox = notices.locked_inbox(user)
    before = _audited(user, inbox)
    data.copy_to(user, "email")
    muted = inbox.muted | {channel: sorted(set(names)) for channel, names in data.muted.items()}
    inbox.muted = {channel: names for channel, names in muted.items() if names}
    if data.gives("chat_url"):
        inbox.chat, inbox.chat_service = (
            data.chat_url and encryption.encrypt(data.chat_url),
            urlsplit(data.chat_url).scheme,
        )
        inbox.errors.pop("chat", None)
    user.save(update_fields=["email"])
    inbox.save(update_fields=["muted", "chat", "chat_service", "errors"])
    tx.announce("user", user, before, _audited(user, inbox) | ({"chat_url": "changed"} if data.chat_url else {}))


def send_test(tx: Write) -> None:
    tx.actor.require_writable()
    user = user_of(tx.actor)
    if Notice.objects.filter(user=user, topic=topics.TEST.name, time__gt=tx.now - BETWEEN_TESTS).exists():
        raise Conflict(f"A test was sent in the last {BETWEEN_TESTS.seconds} seconds.", code="too_soon")
    notices.tell(user, topics.TEST, [Item(text="This is a test message.", path="/notices/")])
    tx.audit("user", user, {}, {"notice": topics.TEST.name}, "sent a test to")


def _audited(user: User, inbox: Inbox) -> dict[str, Any]:
    return {"email": user.email, "chat": inbox.chat_service, "muted": inbox.muted}
