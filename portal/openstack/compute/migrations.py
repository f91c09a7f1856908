"""Moves. A migration that confirms itself is what Nova calls live."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Case, Q, QuerySet, Value, When
from django.http import HttpResponse

from portal.http.protocols import empty
from portal.openstack import paging
from portal.openstack.calls import Call, Json, as_number, by_id, precise, reply, time_in
from portal.openstack.compute import server_views
from scheduler.actions.moves import moves as actions
from scheduler.errors import NotFound
from scheduler.models import Move, MoveStatus
from scheduler.queries import lookup
from scheduler.queries.moves import moves

LIVE = "live-migration"
_TYPES = [
    ("evacuation", Q(kind=Move.Kind.EVACUATE)),
    ("resize", Q(kind=Move.Kind.RESIZE)),
    (LIVE, Q(auto_confirm=True)),
]
_STATUSES = [
    ("error", Q(status=MoveStatus.FAILED)),
    ("finished", Q(status=MoveStatus.AWAITING_CONFIRM)),
    ("reverting", Q(status=MoveStatus.MOVING, arrived=True)),
    ("running", Q(status=MoveStatus.MOVING, migration_type=LIVE)),
    ("migrating", Q(status=MoveStatus.MOVING)),
    ("cancelled", Q(status=MoveStatus.REVERTED, migration_type=LIVE)),
    ("reverted", Q(status=MoveStatus.REVERTED)),
    ("completed", Q(migration_type=LIVE)),
    ("done", Q(migration_type="evacuation")),
]
_PLAIN_FILTERS = {"status": "migration_status", "migration_type": "migration_type", "source_compute": "source__name"}
_BY_ID = {"instance_uuid": "request_id", "project_id": "request__project_id", "user_id": "request__owner_id"}
_PROGRESS = [f"{what}_{part}_bytes" for what in ("disk", "memory") for part in ("total", "processed", "remaining")]


def _first_of(cases: list[tuple[str, Q]], default: str) -> Case:
    return Case(*(When(condition, then=Value(name)) for name, condition in cases), default=Value(default))


def _visible(call: Call) -> QuerySet[Any]:
    typed = moves.visible(call.actor).annotate(migration_type=_first_of(_TYPES, "migration"))
    return typed.annotate(migration_status=_first_of(_STATUSES, "confirmed"))


def _described(call: Call, rows: Sequence[Any]) -> list[Json]:
    return [
        {
            "id": move.sequence,
            **call.since(59, uuid=move.id),
            "status": move.migration_status,
            **dict.fromkeys(("source_compute", "source_node"), view["source"]),
            **dict.fromkeys(("dest_compute", "dest_node"), view["destination"]),
            "dest_host": None,
            "created_at": precise(move.created_at),
            "updated_at": precise(move.status_at),
            **call.since(
                80, project_id=move.request.project_id, user_id=str(move.request.owner_id or move.request.owner)
            ),
        }
        for move, view in zip(rows, moves.describe(call.actor, rows), strict=True)
    ]


def index(call: Call) -> HttpResponse:
    given = call.query(
        *_PLAIN_FILTERS, *_BY_ID, "host", "hidden", "changes-since", "changes-before", *paging.PARAMETERS
    )
    if given.keys() & {"host", "source_compute"}:
        call.actor.require_fleet_view()
    conditions: Json = {column: given[name] for name, column in _PLAIN_FILTERS.items() if name in given}
    conditions |= {f"{column}__in": [lookup.as_uuid(given[name])] for name, column in _BY_ID.items() if name in given}
    times = {"status_at__gte": time_in(given, "changes-since"), "status_at__lte": time_in(given, "changes-before")}
    every = _visible(call)
    rows = every.filter(**conditions, **{name: time for name, time in times.items() if time})
    if host := given.get("host"):
        rows = rows.filter(Q(source__name=host) | Q(destination__name=host))
    found, next_url = paging.page(
        call, rows, ["-sequence"], lambda id: by_id(every, id, "migration"), lambda row: row.id
    )
    items = [
        shown
        | {"instance_uuid": move.request_id, "old_instance_type_id": None, "new_instance_type_id": None}
        | call.since(23, migration_type=move.migration_type)
        for move, shown in zip(found, _described(call, found), strict=True)
    ]
    return reply(paging.listed("migrations", items, next_url if call.version >= 59 else None))


def _under_way(call: Call, server: str) -> QuerySet[Any]:
    call.require_version(23)
    return _visible(call).filter(request=server_views.find(call, server), migration_status="running")


def _live(call: Call, rows: Sequence[Any]) -> list[Json]:
    pairs = zip(rows, _described(call, rows), strict=True)
    return [shown | {"server_uuid": move.request_id} | dict.fromkeys(_PROGRESS) for move, shown in pairs]


def _find_live(call: Call, server: str, migration: str) -> Move:
    if move := _under_way(call, server).filter(sequence=as_number(migration)).first():
        return move
    raise NotFound(f"The server has no live migration '{migration}' under way.")


def list_live(call: Call, server: str) -> HttpResponse:
    return reply({"migrations": _live(call, list(_under_way(call, server)))})


def read_live(call: Call, server: str, migration: str) -> HttpResponse:
    return reply({"migration": _live(call, [_find_live(call, server, migration)])[0]})


def abort_live(call: Call, server: str, migration: str) -> HttpResponse:
    call.require_version(24)
    call.write(lambda tx: actions.revert(tx, _find_live(call, server, migration)))
    return empty(202)
