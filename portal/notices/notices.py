"""A user's notices. Things of one topic that happen together become one notice, and notices go out as one message."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated
from uuid import UUID

import django_filters
from django.conf import settings
from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.utils import timezone
from pydantic import Field
from typing_extensions import TypedDict

from portal.accounts.models import User
from portal.notices import topics
from portal.notices.models import Inbox, Notice
from portal.notices.topics import Topic
from scheduler.actors import Actor
from scheduler.inputs import Input
from scheduler.queries.filters import StrictBooleanFilter

ITEMS_KEPT = 10
KEPT = timedelta(days=30)
# However many things go on happening, a message goes out after this many quiet periods.
LONGEST_GATHERING = 6


class Item(TypedDict):
    text: str
    path: str


class NoticeView(TypedDict):
    id: UUID
    topic: str
    title: str
    count: int
    items: list[Item]
    """The first ten."""
    path: str
    time: datetime
    read: bool


class Reading(Input):
    ids: Annotated[list[UUID], Field(max_length=1000)] | None = None
    """By default all."""


class Filters(django_filters.FilterSet):
    topic = django_filters.ChoiceFilter(choices=[(name, name) for name in topics.BY_NAME])
    read = StrictBooleanFilter()


def visible(actor: Actor) -> QuerySet[Notice]:
    return Notice.objects.filter(user__in=filter(None, [actor.user_id]), in_bell=True)


def counts(actor: Actor) -> dict[str, int]:
    return visible(actor).aggregate(all=Count("*"), unread=Count("id", filter=Q(read=False)))


def view_of(notice: Notice) -> NoticeView:
    topic, is_single = topics.BY_NAME[notice.topic], notice.count == 1
    return NoticeView(
        id=notice.id,
        topic=notice.topic,
        title=notice.items[0]["text"] if is_single else topic.several.format(f"{notice.count:,}"),
        count=notice.count,
        items=notice.items,
        path=notice.items[0]["path"] if is_single else topic.path,
        time=notice.time,
        read=notice.read,
    )


def describe(actor: Actor, notices: Sequence[Notice]) -> list[NoticeView]:
    return list(map(view_of, notices))


def mark_read(actor: Actor, data: Reading, *, dry_run: bool = False) -> int:
    """It is the user's own bookmark, so it takes no lock and leaves no audit entry."""
    actor.require_writable()
    unread = visible(actor).filter(read=False)
    unread = unread if data.ids is None else unread.filter(id__in=data.ids)
    return unread.count() if dry_run else unread.update(read=True)


def locked_inbox(user: User) -> Inbox:
    return Inbox.objects.select_for_update().get_or_create(user=user)[0]


@transaction.atomic
def tell(user: User, topic: Topic, items: Sequence[Item]) -> None:
    inbox, now = locked_inbox(user), timezone.now()
    reachable = {"bell": True, "email": settings.SENDS_EMAIL and bool(user.email), "chat": bool(inbox.chat)}
    by = {channel: can and topic.name not in inbox.muted.get(channel, ()) for channel, can in reachable.items()}
    if not any(by.values()):
        return
    gathering = Notice.objects.filter(user=user, topic=topic.name, is_open=True, in_bell=by["bell"])
    notice = gathering.first() or Notice(user=user, topic=topic.name, in_bell=by["bell"])
    notice.email_due, notice.chat_due = by["email"], by["chat"]
    new = [item for item in items if item not in notice.items]
    notice.items, notice.count = [*notice.items, *new][:ITEMS_KEPT], notice.count + len(new)
    notice.time, notice.read = now, False
    notice.save()
    quiet = timedelta(seconds=settings.NOTICE_GATHER_SECONDS)
    # What is urgent backdates the gathering, so that nothing which follows can put it off.
    inbox.gathering_since = now - LONGEST_GATHERING * quiet if topic.urgent else inbox.gathering_since or now
    inbox.due_at = min(now + quiet, inbox.gathering_since + LONGEST_GATHERING * quiet)
    inbox.save(update_fields=["gathering_since", "due_at"])


def prune() -> None:
    Notice.objects.filter(time__lt=timezone.now() - KEPT).delete()
