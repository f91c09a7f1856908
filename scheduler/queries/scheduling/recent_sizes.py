"""The mix of the latest requests, by which `pack` prices the gaps that a placement leaves."""

from collections import Counter
from dataclasses import dataclass
from uuid import UUID

import orjson
from django.db.models import TextField
from django.db.models.functions import Cast, Length

from scheduler.engine import size_mix
from scheduler.engine.demand import Demand
from scheduler.models import Request
from scheduler.queries.workloads import demands

_SIZE = ("kind", "zone", "flavor_name", "flavor_resources", "flavor_specs", "own_resources", "extra_specs")
# The mix is kept in memory, so it leaves out a request whose own amounts and specs are longer than this.
MAX_CHARACTERS = 500
_CHARACTERS = Length(Cast("own_resources", TextField())) + Length(Cast("extra_specs", TextField()))


@dataclass(frozen=True)
class _Kept:
    size_mix: size_mix.SizeMix
    newest_id: UUID
    newest_sequence: int

    def is_fresh(self) -> bool:
        since = Request.objects.filter(sequence__gte=self.newest_sequence).order_by("sequence")
        ids = list(since.values_list("id", flat=True)[: self.size_mix.good_for + 1])
        # After a restore, another request may have that place in the queue.
        return ids[:1] == [self.newest_id] and len(ids) <= self.size_mix.good_for


_kept: _Kept | None = None


def mix() -> size_mix.SizeMix | None:
    global _kept
    kept = _kept
    if kept is None or not kept.is_fresh():
        kept = _kept = _read()
    return kept.size_mix if kept else None


def _read() -> _Kept | None:
    latest = list(Request.objects.order_by("-sequence").values_list("id", "sequence")[: size_mix.WINDOW])
    if not latest:
        return None
    window = Request.objects.filter(sequence__range=(latest[-1][1], latest[0][1])).order_by("-sequence")
    sizes = window.alias(characters=_CHARACTERS).filter(characters__lte=MAX_CHARACTERS).values_list("id", *_SIZE)
    newest_of_size: dict[bytes, UUID] = {}
    alike = Counter(newest_of_size.setdefault(orjson.dumps(row[1:]), row[0]) for row in sizes)
    counts: Counter[Demand] = Counter()
    examples = Request.objects.select_related(*demands.RELATED).in_bulk(list(alike))
    for request_id, count in alike.items():
        if request_id in examples:
            counts[size_mix.typical(demands.demand(examples[request_id]))] += count
    return _Kept(size_mix.SizeMix(counts), *latest[0])
