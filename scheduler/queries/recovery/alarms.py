"""What the overview must say of fencing and failover."""

from django.db.models import F, Value

from scheduler.models import FailoverStatus
from scheduler.queries.recovery import failovers, fencing

_KINDS = {
    FailoverStatus.HELD.value: "failover_held",
    FailoverStatus.UNCONFIRMED.value: "fencing_unconfirmed",
    FailoverStatus.STRANDED.value: "failover_stranded",
    "test": "fencing_test_failed",
    "flaps": "quarantined",
}


def raised() -> dict[str, list[str]]:
    """By kind: the names of the hosts."""
    waiting = failovers.still_open().filter(status__in=_KINDS).values_list("name", "status")
    failing = fencing.failing().values_list(F("host__name"), Value("test"))
    found: dict[str, list[str]] = {kind: [] for kind in _KINDS.values()}
    for name, cause in sorted(waiting.union(failing, failovers.quarantined().values_list("name", Value("flaps")))):
        found[_KINDS[cause]].append(name)
    return found
