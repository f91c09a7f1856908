"""Which events are news, for whom, and in what words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from portal.accounts.models import Membership, User
from portal.notices import topics
from portal.notices.notices import Item
from portal.notices.topics import Topic
from scheduler import events
from scheduler.actions.teams.approvals import REJECTED_BY
from scheduler.actors import ADMIN, MANAGER, MEMBER, Actor
from scheduler.models import Approval, Event, FailoverStatus, Lease, Request, Status
from scheduler.models.failovers import NEEDS_AN_ADMIN
from scheduler.queries.accounting.events import as_tenants_see
from scheduler.queries.teams import approvals

LONGEST_TEXT = 500
News = tuple[Topic, list[User], str]
_ASKED_FOR = {
    "request": "The request {}",
    "lease": "The lease {}",
    "resize": "A resize of {}",
    "lease_change": "A change to the lease {}",
    "quota": "More quota for {}",
}


def _is(event: events.EventType, **data: Any) -> Q:
    return Q(type=event.name, key__startswith=f"{event.noun}/", **{f"data__{key}": each for key, each in data.items()})


def newsworthy() -> Q:
    earlier = Event.objects.filter(key=OuterRef("key"), revision__lt=OuterRef("revision"))
    waited = Exists(earlier.filter(data__status=Status.WAITING.value))
    plain: tuple[events.EventType, ...] = (
        events.REQUEST_EXPIRING,
        events.REQUEST_PREEMPTING,
        events.LEASE_ENDING,
        events.LEASE_DEGRADED,
        events.APPROVAL_ASKED,
        events.APPROVAL_CLOSED,
        events.PROJECT_MEMBER,
        events.HOST_DOWN,
        events.FAILOVER_STATUS,
    )
    placed = _is(events.REQUEST_STATUS, status=Status.SCHEDULED_DEPLOY.value, attempt=1) & Q(waited)
    return Q(*map(_is, plain), _is(events.REQUEST_STATUS, status=Status.ERROR.value), placed, _connector=Q.OR)


class People:
    """Only active users hear anything, and only of projects that they may still see."""

    def __init__(self, project_ids: set[UUID | None]) -> None:
        self._roles: dict[UUID | None, dict[User, str]] = defaultdict(dict)
        memberships = Membership.objects.filter(project_id__in=project_ids - {None}, user__is_active=True)
        for each in memberships.select_related("user"):
            self._roles[each.project_id][each.user] = each.role

    @cached_property
    def admins(self) -> list[User]:
        return list(User.objects.filter(role=ADMIN, is_active=True))

    def within(self, project_id: UUID | None, *roles: str) -> list[User]:
        return [user for user, role in self._roles[project_id].items() if role in roles or not roles]

    def seeing(self, project_id: UUID | None) -> list[User]:
        return list(dict.fromkeys([*self.within(project_id), *self.admins]))

    def looking_after(self, row: Request | Lease) -> list[User]:
        """Its owner, or failing that the project's managers, or failing that its members."""
        id, project_id = getattr(row, "owner_id", None), row.project_id
        owner = [user for user in self.seeing(project_id) if (user.id == id if id else user.name == row.owner)]
        return owner or self.within(project_id, MANAGER) or self.within(project_id, MEMBER)


def of_events(found: Sequence[Event]) -> Iterator[tuple[User, Topic, Item]]:
    people, ids = People({event.project_id for event in found}), defaultdict(set)
    for event in found:
        ids[event.key.partition("/")[0]].add(event.data["id"])
    models: dict[str, Any] = {"request": Request, "lease": Lease, "approval": Approval}
    rows = {str(row.id): row for noun, model in models.items() for row in model.objects.filter(id__in=ids[noun])}
    for event in found:
        noun, id = event.key.split("/")
        if noun in models and id not in rows:
            continue
        for data, to_admins in ((event.data, True), (as_tenants_see(event), False)):
            if news := _READERS[noun](event, data, rows.get(id), people):
                topic, users, text = news
                item = Item(text=text.strip()[:LONGEST_TEXT], path=f"/{noun}s/{id}/")
                yield from ((user, topic, item) for user in users if (user.role == ADMIN) == to_admins)


def _at(time: str) -> str:
    return f"{datetime.fromisoformat(time):%F %T} UTC"


def _of_request(event: Event, data: Any, request: Request, people: People) -> News | None:
    users, name = people.looking_after(request), f"{data['name']} in {data['project']}"
    if event.type == events.REQUEST_EXPIRING.name:
        return topics.EXPIRING, users, f"{name} will be deleted at {_at(data['expires_at'])}, unless you extend it."
    if event.type == events.REQUEST_PREEMPTING.name:
        return topics.PREEMPTING, users, f"{name} will be preempted at {_at(data['preempt_at'])}."
    if data["status"] != Status.ERROR:
        return topics.PLACED, users, f"{name} was placed after its wait."
    # A rejection has a notice of its own.
    reason = data["reason"] or ""
    return None if reason.startswith(REJECTED_BY) else (topics.FAILED, users, f"{name} failed. {reason}")


def _of_lease(event: Event, data: Any, lease: Lease, people: People) -> News:
    users, name = people.looking_after(lease), f"The lease {data['name']} in {data['project']}"
    if event.type == events.LEASE_ENDING.name:
        return topics.EXPIRING, users, f"{name} ends at {_at(data['end'])}, and its requests are then deleted."
    return topics.DEGRADED, list({*users, *people.admins}), f"{name} is degraded. {data['reason'] or ''}"


def _of_approval(event: Event, data: Any, approval: Approval, people: People) -> News | None:
    def asked(user: User) -> bool:
        return approvals.is_asker(Actor(user.name, user.role, user.id), approval)

    is_quota, subject = approval.kind == Approval.Kind.QUOTA, _ASKED_FOR[approval.kind].format(approval.name)
    subject += "" if is_quota else f" in {data['project']}"
    if event.type == events.APPROVAL_ASKED.name:
        managers = [] if is_quota else [user for user in people.within(event.project_id, MANAGER) if not asked(user)]
        users = managers or [user for user in people.admins if not asked(user)]
        is_pending = approval.status == Approval.Status.PENDING
        return (topics.ASKED, users, f"{subject} awaits your approval.") if is_pending else None
    if approval.status == Approval.Status.WITHDRAWN:
        return None
    text = f"{subject} was {approval.status.lower()} by {approval.decided_by}. {approval.reason}"
    return topics.DECIDED, list(filter(asked, people.seeing(event.project_id))), text


def _of_project(event: Event, data: Any, row: None, people: People) -> News:
    # An account is made with its projects, and that is no news.
    users = [
        user for user in people.within(event.project_id) if user.name == data["user"] and user.created_at < event.time
    ]
    return topics.JOINED, users if data["role"] else [], f"You are now a {data['role']} of {data['name']}."


def _of_host(event: Event, data: Any, row: None, people: People) -> News:
    return topics.HOST_DOWN, people.admins, f"The host {data['name']} is down."


def _of_failover(event: Event, data: Any, row: None, people: People) -> News | None:
    if data["status"] in NEEDS_AN_ADMIN:
        return topics.FAILOVER, people.admins, f"The failover of {data['name']} needs an admin. {data['reason']}"
    is_fenced = data["status"] == FailoverStatus.RESTARTING
    return (topics.FAILOVER, people.admins, f"The host {data['name']} was fenced.") if is_fenced else None


_READERS: dict[str, Any] = {
    "request": _of_request,
    "lease": _of_lease,
    "approval": _of_approval,
    "project": _of_project,
    "host": _of_host,
    "failover": _of_failover,
}
