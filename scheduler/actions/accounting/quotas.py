"""Each project's running totals, and the check against its quota."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from uuid import UUID

from scheduler.actions.accounting.ledger import Write
from scheduler.db import prepared, rows
from scheduler.engine import units
from scheduler.errors import Conflict
from scheduler.models import Project, Request
from scheduler.queries.accounting.projects import charge_of


def charge(tx: Write, requests: Iterable[Request], sign: int = 1) -> None:
    totals: dict[UUID, Counter[str]] = defaultdict(Counter)
    for request in requests:
        totals[request.project_id].update(charge_of(request))
    for project_id, amounts in totals.items():
        adjust(tx, project_id, {name: sign * amount for name, amount in amounts.items()})


def refund(tx: Write, requests: Iterable[Request]) -> None:
    charge(tx, requests, -1)


def recharge(tx: Write, project_id: UUID, before: Mapping[str, int], after: Mapping[str, int]) -> None:
    adjust(tx, project_id, {name: after.get(name, 0) - before.get(name, 0) for name in {*before, *after}})


def adjust(tx: Write, project_id: UUID, differences: Mapping[str, int]) -> None:
    """A project that is over a lowered quota may still shrink, and may grow in other classes."""
    project = prepared.with_id(Project, project_id)
    assert project
    check(project, differences)
    used = Counter(project.used)
    used.update(differences)
    project.used = {name: amount for name, amount in sorted(used.items()) if amount}
    rows.update([project], ["used"])


def check(project: Project, differences: Mapping[str, int]) -> None:
    errors = {}
    for name, added in sorted(differences.items()):
        limit, used = project.quota.get(name), project.used.get(name, 0)
        if added > 0 and limit is not None and used + added > limit:
            wanted, left, of = (units.amount(name, amount) for amount in (added, max(limit - used, 0), limit))
            errors[f"quota.{name}"] = [f"{units.noun(name)}: {wanted} wanted, {left} left of {of}."]
    if errors:
        causes = " ".join(messages[0] for messages in errors.values())
        raise Conflict(f"Project {project.name} would pass its quota. {causes}", code="quota_exceeded", errors=errors)
