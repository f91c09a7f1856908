"""What can be done to a server through `action`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from django.http import HttpResponse
from pydantic import Base64Str, BeforeValidator, Field

from portal.http.protocols import empty
from portal.openstack.calls import Call, NotServed, by_id, reply
from portal.openstack.compute import flavors, server_views, servers
from portal.openstack.compute.actions import named_action
from portal.openstack.compute.new_servers import last_part
from portal.openstack.compute.server_bodies import (
    NO_CERTIFICATES,
    NO_FILES,
    Booted,
    Metadata,
    only_sets_password,
    require_few_enough,
)
from portal.openstack.compute.versions import Between, Body, Unserved
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import moves
from scheduler.actions.workloads import guests, rebuilds
from scheduler.actions.workloads import requests as request_actions
from scheduler.agent.protocol import PowerAction
from scheduler.errors import Conflict, Invalid, NotFound
from scheduler.inputs import Line, Name, parse
from scheduler.models import Move, Provider, Request, Status
from scheduler.queries.catalog import images
from scheduler.queries.moves import moves as move_queries
from scheduler.queries.workloads import guests as guest_queries
from scheduler.queries.workloads import locks

_NEVER_FORCED = Unserved("Every rule applies to a host that you name")
_NOT_SERVED = (
    *("pause", "unpause", "suspend", "resume", "shelve", "unshelve", "shelveOffload", "rescue", "unrescue", "restore"),
    *("createImage", "createBackup", "changePassword", "trigger_crash_dump", "os-resetState", "injectNetworkInfo"),
    *("addSecurityGroup", "removeSecurityGroup", "addFloatingIp", "removeFloatingIp", "addFixedIp", "removeFixedIp"),
    *("resetNetwork", "os-getVNCConsole", "os-getSPICEConsole", "os-getSerialConsole", "os-getRDPConsole"),
)


class _Reboot(Body):
    type: Annotated[Literal["SOFT", "HARD"], BeforeValidator(lambda given: str(given).upper())]


class _Rebuild(Booted):
    imageRef: Name
    metadata: Metadata = {}
    preserve_ephemeral: Annotated[bool, Unserved("A server has one disk, and a rebuild replaces it")] = False
    personality: Annotated[Any, NO_FILES, Between(until=56)] = None
    key_name: Annotated[Name | None, Between(54)] = None
    user_data: Annotated[Base64Str | None, Between(57)] = None
    trusted_image_certificates: Annotated[Any, NO_CERTIFICATES, Between(63)] = None


class _Resize(Body):
    flavorRef: Annotated[str | int, Field(union_mode="left_to_right")]
    disk_config: Annotated[Literal["AUTO", "MANUAL"] | None, Field(alias="OS-DCF:diskConfig")] = None


class _Migrate(Body):
    host: Annotated[Name | None, Between(56)] = None


class _LiveMigrate(Body):
    host: Name | None = None
    block_migration: bool | Literal["auto"] = "auto"
    """Moorage copies the disk exactly when it is not in a pool."""
    disk_over_commit: Annotated[bool, Between(until=24)] = False
    force: Annotated[bool, _NEVER_FORCED, Between(30, 67)] = False


class _Evacuate(Body):
    host: Name | None = None
    onSharedStorage: Annotated[bool, Between(until=13)] = False
    adminPass: Annotated[Any, Unserved("An evacuated server keeps its user data")] = None
    force: Annotated[bool, _NEVER_FORCED, Between(29, 67)] = False


class _Lock(Body):
    locked_reason: Annotated[Line | None, Between(73)] = None


class _Output(Body):
    length: Annotated[int | None, Field(ge=-1)] = None


def _accepted(call: Call, server: str, perform: Callable[[Write, Request], object], status: int = 202) -> HttpResponse:
    servers.change(call, server, perform)
    return empty(status)


def _power(call: Call, server: str, action: Callable[[Request], PowerAction]) -> HttpResponse:
    def switch(tx: Write, row: Request) -> None:
        # Nova's lock keeps tenants from these too.
        if not call.actor.is_admin:
            locks.require_unlocked(row, "started, stopped or rebooted")
        guests.switch_power(tx, row, guests.PowerChange(action=action(row)))

    return _accepted(call, server, switch)


def _reboot(call: Call, server: str, given: Any) -> HttpResponse:
    is_hard = call.parsed(_Reboot, given).type == "HARD"
    return _power(call, server, lambda row: "start" if is_hard and row.status == Status.STOPPED else "reboot")


def _rebuild(call: Call, server: str, given: Any) -> HttpResponse:
    body = call.parsed(_Rebuild, given)
    require_few_enough(body.metadata)

    def rebuild(tx: Write, row: Request) -> Request:
        try:
            image = by_id(images.visible(call.actor), last_part(body.imageRef), "image")
            cloud_init = body.cloud_init(call)
        except NotFound as missing:
            raise Invalid(missing.message) from None
        if body.adminPass and row.boot.get("user_data") and not body.gives("user_data") and not only_sets_password(row):
            raise Invalid("adminPass would replace the server's user data. Give user_data as null to allow that.")
        servers.describe_anew(tx, row, body)
        return rebuilds.start(tx, row, parse(rebuilds.NewRebuild, {"image": str(image.id), **cloud_init}))

    row = servers.change(call, server, rebuild)
    shown = server_views.one(call, server, after_a_change=True)
    shown.pop("OS-EXT-SRV-ATTR:user_data", None)
    shown |= call.since(54, key_name=server_views.one(call, server)["key_name"])
    shown |= call.since(57, user_data=server_views.encoded_user_data(row.boot.get("user_data")))
    response = reply({"server": shown}, 202)
    response["Location"] = shown["links"][0]["href"]
    return response


def _resize(call: Call, server: str, given: Any) -> HttpResponse:
    body = call.parsed(_Resize, given)

    def resize(tx: Write, row: Request) -> None:
        try:
            flavor = flavors.find(call, last_part(body.flavorRef))
        except NotFound as missing:
            raise Invalid(missing.message) from None
        moves.start(tx, row, moves.NewMove(flavor=str(flavor.id)))
        request_actions.label(tx, row, {"OS-DCF:diskConfig": body.disk_config} if body.disk_config else {})

    return _accepted(call, server, resize)


def _finish_move(step: Callable[[Write, Move], Move], status: int) -> Callable[[Call, str, Any], HttpResponse]:
    def finish(tx: Write, row: Request) -> None:
        if not row.move_id:
            raise Conflict(f"{row.name} has no resize or migration to confirm or revert.")
        step(tx, move_queries.find(tx.actor, str(row.move_id)))

    return lambda call, server, given: _accepted(call, server, finish, status)


def _migrate(call: Call, server: str, given: Any) -> HttpResponse:
    data = moves.NewMove(host=call.parsed(_Migrate, given or {}).host)
    return _accepted(call, server, lambda tx, row: moves.start(tx, row, data))


def _migrate_live(call: Call, server: str, given: Any) -> HttpResponse:
    data = moves.NewMove(host=call.parsed(_LiveMigrate, given).host, auto_confirm=True)
    return _accepted(call, server, lambda tx, row: moves.start(tx, row, data))


def _evacuate(call: Call, server: str, given: Any) -> HttpResponse:
    call.actor.require_admin("evacuate")
    body = call.parsed(_Evacuate, given or {})

    def evacuate(tx: Write, row: Request) -> None:
        if row.host and not row.host.forced_down and row.host.state != Provider.State.DOWN:
            raise Invalid(f"The host of {row.name} is not down. Once it is off, force its service down.")
        if body.onSharedStorage and not row.root_pool_id:
            raise Invalid(f"The disk of {row.name} is not in a pool, so an evacuation would lose it.")
        moves.start(tx, row, moves.NewMove(host=body.host, evacuate=True, auto_confirm=True))

    return _accepted(call, server, evacuate, 200)


def _set_lock(call: Call, server: str, locked: bool, reason: str | None) -> HttpResponse:
    def set_lock(tx: Write, row: Request) -> None:
        servers.edit(tx, row, {"locked": locked})
        request_actions.label(tx, row, {"locked_reason": reason})

    return _accepted(call, server, set_lock)


def _console_output(call: Call, server: str, given: Any) -> HttpResponse:
    length = call.parsed(_Output, given or {}).length
    text = guest_queries.console(call.actor, server_views.find(call, server))["text"]
    if length is not None and length >= 0:
        text = "\n".join(text.split("\n")[-length:]) if length else ""
    return reply({"output": text})


ACTIONS: dict[str, Callable[[Call, str, Any], HttpResponse]] = {
    "os-start": lambda call, server, given: _power(call, server, lambda row: "start"),
    "os-stop": lambda call, server, given: _power(call, server, lambda row: "stop"),
    "reboot": _reboot,
    "rebuild": _rebuild,
    "resize": _resize,
    "confirmResize": _finish_move(moves.confirm, 204),
    "revertResize": _finish_move(moves.revert, 202),
    "migrate": _migrate,
    "os-migrateLive": _migrate_live,
    "evacuate": _evacuate,
    "lock": lambda call, server, given: _set_lock(call, server, True, call.parsed(_Lock, given or {}).locked_reason),
    "unlock": lambda call, server, given: _set_lock(call, server, False, None),
    # In Nova it only skips the time in which a deleted server can be restored.
    "forceDelete": lambda call, server, given: _accepted(call, server, request_actions.delete),
    "os-getConsoleOutput": _console_output,
}


def act(call: Call, server: str) -> HttpResponse:
    name, given = named_action(call, (*ACTIONS, *_NOT_SERVED))
    server_views.find(call, server)
    if name not in ACTIONS:
        raise NotServed(f"The action {name} is not served. These are: {', '.join(ACTIONS)}.")
    return ACTIONS[name](call, server, given)
