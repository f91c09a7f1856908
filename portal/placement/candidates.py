"""Allocation candidates.

A reply holds thousands of objects of a few shapes. So each shape is serialised once, as a template with gaps for what
differs, and the reply is joined from those. Class names, traits, suffixes and ids need no escaping.
"""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np
import orjson
from django.http import HttpResponse
from numpy.typing import NDArray

from portal.placement import parameters, summaries
from portal.placement.calls import Call
from portal.placement.versions import Version
from scheduler.actions.catalog.custom_names import CLASSES, TRAITS
from scheduler.engine import candidates, columns, trees
from scheduler.engine.candidates import Slots
from scheduler.engine.query import Part
from scheduler.engine.topology import Topology
from scheduler.engine.trees import Piece

ID_LENGTH = 36


def index(call: Call) -> HttpResponse:
    query, limit = parameters.candidates_query(call.query(), call.version)
    require_known_names([*query.parts, Part(required=query.root_required, forbidden=query.root_forbidden)])
    snapshot, pieces = call.snapshot(), trees.cut_once(query)
    found = candidates.find(snapshot, query, limit, pieces)
    requests = _requests(snapshot.topology, pieces, found, call.version)
    claimed_from = found[:, [bool(piece.amounts) for piece in pieces]]
    described = summaries.of_providers(snapshot, query, claimed_from.ravel(), call.version)
    # Joined once, since copies of so large a reply are slow.
    return call.reply(b"".join([b'{"allocation_requests":[', requests, b'],"provider_summaries":{', *described, b"}}"]))


def require_known_names(parts: Sequence[Part]) -> None:
    CLASSES.require({name for part in parts for name, _ in part.resources})
    TRAITS.require({name for part in parts for name in chain(part.forbidden, *part.required)})


@columns.kept
def _ids(topology: Topology) -> NDArray[np.uint8]:
    """A row of characters for each slot."""
    ids = [provider.id if provider else "" for provider in topology.providers]
    return np.array(ids, f"S{ID_LENGTH}").view(np.uint8).reshape(-1, ID_LENGTH)


def _requests(topology: Topology, pieces: Sequence[Piece], found: Slots, version: Version) -> bytes | memoryview:
    if not len(found):
        return b""
    if (found == found[:, :1]).all():
        return _filled(topology, _request_template(pieces, [0] * len(pieces), version), found).view(np.uint8).data[:-1]
    # Choices have one shape when the same pieces share a provider.
    shapes = np.column_stack([(found == column[:, None]).argmax(axis=1) for column in found.T])
    texts = np.empty(len(found), object)
    for rows in _alike(shapes):
        texts[rows] = _filled(topology, _request_template(pieces, shapes[rows[0]].tolist(), version), found[rows])
    return b"".join(texts.tolist())[:-1]


def _alike(rows: Slots) -> list[Slots]:
    """The indexes of the rows, in groups of equal ones."""
    order = np.lexsort(rows.T)
    return np.split(order, np.flatnonzero(np.diff(rows[order], axis=0).any(axis=1)) + 1)


def _filled(topology: Topology, template: tuple[bytes, dict[int, int]], found: Slots) -> NDArray[np.void]:
    """Every id has the same length, so the copies of a template are rows of a table, and a gap is a column."""
    text, gaps = template
    table = np.frombuffer(bytearray(text) * len(found), np.uint8).reshape(len(found), -1)
    for start, piece in gaps.items():
        table[:, start : start + ID_LENGTH] = _ids(topology).take(found[:, piece], axis=0)
    return table.view(f"V{len(text)}").ravel()


def _request_template(pieces: Sequence[Piece], shape: list[int], version: Version) -> tuple[bytes, dict[int, int]]:
    """The text with a comma after it, and by where each gap starts, the piece whose provider goes there."""
    marks = [f"${piece:0{ID_LENGTH - 1}}" for piece in shape]
    allocation = trees.allocation_of(pieces, marks).items()
    allocations: object = {mark: {"resources": amounts} for mark, amounts in allocation}
    if not version.has("allocations keyed by provider"):
        allocations = [{"resource_provider": {"uuid": mark}, "resources": amounts} for mark, amounts in allocation]
    mappings: dict[str, list[str]] = {}
    for suffix, mark in dict.fromkeys(zip((piece.part.suffix for piece in pieces), marks, strict=True)):
        mappings.setdefault(suffix, []).append(mark)
    text = orjson.dumps(version.shown("candidate", {"allocations": allocations, "mappings": mappings}))
    return text + b",", {gap.start(): int(gap[1]) for gap in re.finditer(rb"\$(\d+)", text)}
