"""Admits a write's many new requests before it takes the lock. Under the lock, their rows need only be stored."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from scheduler.actions.accounting import searches
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads.admission import Admission, NewRequest
from scheduler.actors import Actor
from scheduler.errors import Refusal
from scheduler.models import Ledger, Request
from scheduler.queries.accounting import events, snapshots

REQUESTS_UNDER_LOCK, SPECS_UNDER_LOCK = 200, 1000
_QUESTION = "admitted ahead"
# What admission reads for these also changes with the clock, or with requests and hosts.
_ADMITTED_UNDER_LOCK = frozenset(
    ["lease", "expires_at", "volumes", "root_pool", "networks", "ports", "candidate_hosts"]
)

Inputs = Callable[[], Iterable[tuple[int, object, NewRequest]]]
"""Gives each input's place, what the caller made it from, and the input."""
_Rows = dict[int, tuple[object, Request]]


@dataclass
class _Prepared:
    head: Ledger
    totals: dict[bytes, dict[str, int]]
    rows: _Rows = field(default_factory=dict)


class Admitted:
    """One write's admission of many requests. With few, or in a write that cannot be made again, none is ahead."""

    def __init__(self, tx: Write, inputs: Inputs, *, count: int, spec_count: int) -> None:
        self._tx, self._rows, self._totals = tx, _Rows(), dict[bytes, dict[str, int]]()
        if count <= REQUESTS_UNDER_LOCK and spec_count <= SPECS_UNDER_LOCK:
            return
        searches.ahead(_QUESTION, lambda: _prepare(tx.actor, inputs))
        if prepared := searches.answer(_QUESTION):
            # Storing changes the rows, so a write that is made once more gets only the totals, which cannot go stale.
            rows, prepared.rows, self._totals = prepared.rows, {}, prepared.totals
            is_untouched = tx.ledger.revision == tx.began_at_revision
            if is_untouched and events.only_of(("request", "host"), prepared.head, tx.ledger):
                self._rows = rows

    def admission(self) -> Admission:
        admission = Admission(self._tx.actor, self._tx.snapshot, self._tx.now)
        admission.totals = self._totals
        return admission

    def take(self, place: int, source: object) -> Request | None:
        admitted_from, request = self._rows.pop(place, (None, None))
        if request is None or not (source is admitted_from or source == admitted_from):
            return None
        request.created_at = request.status_at = self._tx.now
        return request


def _prepare(actor: Actor, inputs: Inputs) -> _Prepared:
    head = snapshots.head()  # First, so that whatever is changed from now on shows.
    admission = Admission(actor, snapshots.current())
    prepared = _Prepared(head, admission.totals)
    # The write itself finds the same fault, and names its place.
    with suppress(Refusal):
        for place, source, data in inputs():
            request = admission.new(data)
            if _ADMITTED_UNDER_LOCK.isdisjoint(data.model_fields_set) and not request.expires_at:
                prepared.rows[place] = source, request
    return prepared
