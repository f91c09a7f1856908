"""Allocation candidates.

A reply holds thousands of objects of a few shapes. So each shape is serialised once, as a template with gaps for what
differs, and the reply is joined from those. Class names, traits, suffixes and ids need no escaping.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import orjson
from django.http import HttpResponse

from portal.placement import parameters
from portal.placement.calls import Call
from portal.placement.versions import Version
from scheduler.actions.catalog.custom_names import CLASSES, TRAITS
from scheduler.actions.catalog.resource_names import in_order
from scheduler.engine import candidates, columns, trees
from scheduler.engine.query import Part, Query
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Topology
from scheduler.engine.trees import Choice, Piece
from scheduler.queries.accounting import snapshots
from scheduler.queries.placement import reservations

_SUMMARY_FIELDS = ("resources", "traits", "parent_provider_uuid", "root_provider_uuid")
_USED = orjson.Fragment(b"%d")


def index(call: Call) -> HttpResponse:
    query, limit = parameters.candidates_query(call.query(), call.version)
    require_known_names([*query.parts, Part(required=query.root_required, forbidden=query.root_forbidden)])
    snapshot = snapshots.current()
    found = candidates.find(snapshot, query, limit)
    requests = ",".join(_requests(snapshot.topology, trees.cut(query), found, call.version))
    summaries = _summaries(snapshot, query, _summarised(snapshot.topology, query, found), call.version)
    return call.reply(f'{{"allocation_requests":[{requests}],"provider_summaries":{{{summaries}}}}}'.encode())


def require_known_names(parts: Sequence[Part]) -> None:
    CLASSES.require({name for part in parts for name, _ in part.resources})
    TRAITS.require({name for part in parts for name in chain(part.forbidden, *part.required)})


def _requests(topology: Topology, pieces: Sequence[Piece], found: Iterable[Choice], version: Version) -> Iterator[str]:
    templates: dict[Choice, tuple[str, list[int]]] = {}
    providers: Any = topology.providers
    on_one_provider = _request_template(pieces, (0,) * len(pieces), version)[0].split("%s")
    for choice in found:
        if choice.count(choice[0]) == len(choice):
            yield providers[choice[0]].id.join(on_one_provider)
            continue
        # Choices have one shape when the same pieces share a provider.
        shape = tuple(map(choice.index, choice))
        if shape not in templates:
            templates[shape] = _request_template(pieces, shape, version)
        template, gaps = templates[shape]
        yield template % tuple([providers[choice[gap]].id for gap in gaps])


def _request_template(pieces: Sequence[Piece], shape: Choice, version: Version) -> tuple[str, list[int]]:
    """The text, and for each gap in it the piece whose provider goes there."""
    marks = [f"${piece}" for piece in shape]
    allocation = trees.allocation_of(pieces, marks).items()
    allocations: object = {mark: {"resources": amounts} for mark, amounts in allocation}
    if not version.has("allocations keyed by provider"):
        allocations = [{"resource_provider": {"uuid": mark}, "resources": amounts} for mark, amounts in allocation]
    mappings: dict[str, list[str]] = {}
    for suffix, mark in dict.fromkeys(zip((piece.part.suffix for piece in pieces), marks, strict=True)):
        mappings.setdefault(suffix, []).append(mark)
    text = orjson.dumps(version.shown("candidate", {"allocations": allocations, "mappings": mappings})).decode()
    return re.sub(r"\$\d+", "%s", text), [int(piece) for piece in re.findall(r"\$(\d+)", text)]


def _summarised(topology: Topology, query: Query, found: Sequence[Choice]) -> list[int]:
    """The providers that would be claimed from and, for clients that know of trees, the rest of their trees."""
    by_piece = zip(trees.cut(query), zip(*found, strict=True), strict=False)
    slots = set[int]().union(*(column for piece, column in by_piece if piece.amounts))
    chosen = np.zeros(topology.size, np.bool_)
    chosen[list(slots)] = True
    if not query.one_per_tree:
        children, roots = columns.children(topology)
        chosen = columns.any_in_tree(topology, chosen)
        chosen[children] = chosen[roots]
    return np.flatnonzero(chosen).tolist()


def _summaries(snapshot: Snapshot, query: Query, slots: list[int], version: Version) -> str:
    topology = snapshot.topology
    shown = None if version.has("every class in summaries") else frozenset(query.totals())
    fields = tuple(version.shown("summary", dict.fromkeys(_SUMMARY_FIELDS)))
    # Claims change only `used`, so the templates last as long as the topology.
    templates: dict[int, tuple[str, tuple[str, ...]]] = topology.memo(("summaries", fields), dict) if not shown else {}
    for slot in set(slots).difference(templates):
        templates[slot] = _summary_template(topology, slot, fields, shown)
    texts, classes = zip(*map(templates.__getitem__, slots), strict=True) if slots else ((), ())
    index = np.array(slots, np.intp)
    used = {name: reservations.used(snapshot, name)[index].tolist() for name in set(chain.from_iterable(set(classes)))}
    return ",".join(texts) % tuple([used[name][row] for row, names in enumerate(classes) for name in names])


def _summary_template(
    topology: Topology, slot: int, fields: tuple[str, ...], shown: frozenset[str] | None
) -> tuple[str, tuple[str, ...]]:
    """The text, and for each gap in it the class whose use goes there."""
    provider = topology.at(slot)
    resources = {
        name: {"capacity": inventory.capacity, "used": _USED}
        for name in provider.inventories
        if (shown is None or name in shown) and (inventory := topology.inventory(provider, name))
    }
    values = dict(
        zip(_SUMMARY_FIELDS, (resources, in_order(provider.traits), provider.parent, provider.root), strict=True)
    )
    return f'"{provider.id}":{orjson.dumps({field: values[field] for field in fields}).decode()}', tuple(resources)
