"""What needs approval: growing past the project's threshold."""

from collections import Counter
from collections.abc import Mapping

from scheduler.engine import units
from scheduler.errors import Conflict
from scheduler.models import Project, Request
from scheduler.queries.accounting import quotas


class ApprovalNeeded(Conflict):
    """For a change to something that exists, which stays as it is meanwhile. It is raised before anything is stored."""

    code = "approval_needed"

    @classmethod
    def of(cls, cause: str, amounts: Mapping[str, int]) -> "ApprovalNeeded":
        message = f"{cause} Ask for it through approvals/, or on its page."
        return cls(message, extra={"cause": cause, "amounts": dict(amounts)})


def cause(project: Project, amounts: Mapping[str, int], granted: Mapping[str, int] | None = None) -> str | None:
    """Why these amounts need approval, if they do. What is `granted` already needs none."""
    if not project.approval_above:
        return None
    wanted, had = (quotas.with_cores_as_vcpu(each, project.approval_above) for each in (amounts, granted or {}))
    above = [
        f"{units.amount(name, wanted[name])} {units.noun(name)} is above {units.amount(name, limit)}"
        for name, limit in project.approval_above.items()
        if wanted.get(name, 0) > max(limit, had.get(name, 0))
    ]
    cores = " Dedicated cores count as VCPU." if wanted != amounts else ""
    return f"It needs approval: {', and '.join(above)}.{cores}" if above else None


def cause_for(request: Request, granted: Mapping[str, int] | None = None) -> str | None:
    """What its lease reserves has passed the same check."""
    if not request.project.approval_above:
        return None
    return cause(
        request.project, request.resources, Counter(granted) | Counter(request.lease.charge if request.lease else {})
    )
