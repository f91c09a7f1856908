"""A request's guest: its power buttons, address, console and console log."""

import shlex
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import Button, Done, PageRequest, everyone, form_view, members, page, url
from portal.pages.kit.digests import digest
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import guests as actions
from scheduler.actors import Actor
from scheduler.agent.protocol import PowerAction
from scheduler.errors import Forbidden
from scheduler.models import ConsoleLog, Request, Status
from scheduler.queries.fleet import abilities
from scheduler.queries.workloads import consoles, guests, rebuilds, requests

_SHOWN_LINES, _SHOWN_CHARACTERS = 20, 4000
_POWER = {
    "start": ("player-play", "It starts on the host where it stopped."),
    "stop": (
        "player-stop",
        "It is asked to shut down, then powered off if it does not. It keeps its disk and its quota.",
    ),
    "reboot": ("refresh", "It is asked to shut down, powered off if it does not, and started again."),
}


def panel(actor: Actor, row: Request) -> dict[str, Any]:
    """What the request's page shows of its guest."""
    guest, buttons = guests.describe(actor, row), []
    if actor.may_write_in(row.project_id) and not guest["power_action"]:
        offered = [action for action in guests.POWER_ACTIONS if action not in guest["refused"]]
        buttons = [
            Button(each.title(), url(f"request-{each}", row.id), _POWER[each][0], dialog=True) for each in offered
        ]
    if row.status == Status.RUNNING and not guest["refused"].get("stop") and consoles.may_watch(actor, row):
        buttons.append(Button("Console", url("request-terminal", row.id), "terminal-2"))
    if guests.may_read_secrets(actor, row) and (buttons or ConsoleLog.objects.filter(request=row).exists()):
        buttons.append(_log_button(row))
    if actor.may_write_in(row.project_id) and not guest["power_action"] and not rebuilds.why_not(row):
        buttons.append(Button("Rebuild", url("request-rebuild", row.id), "refresh", "destructive", dialog=True))
    return {
        **guest,
        "buttons": buttons,
        "notice": _notice(row),
        "last_output": _last_output(actor, row),
        "out_of_reach": row.status in guests.POWERED and guest["refused"].get(_obvious_action(row)),
        "command": shlex.join(guests.secret(actor, row, "command", []) or []),
        "key_names": [_key_name(key) for key in row.boot.get("ssh_keys", [])],
    }


def _log_button(row: Request) -> Button:
    return Button("Console log", url("request-console", row.id), "history")


def _last_output(actor: Actor, row: Request) -> str:
    """Of a guest that has ended. The console's own page has all that is kept."""
    if not ((row.exited_at or row.status == Status.DELETED) and guests.may_read_secrets(actor, row)):
        return ""
    return "\n".join(guests.console(actor, row)["text"][-_SHOWN_CHARACTERS:].splitlines()[-_SHOWN_LINES:])


def _notice(row: Request) -> str | None:
    if row.rebuild and not guests.is_on_a_down_host(row) and not guests.doubts([row]):
        return "It is being rebuilt. The old guest stays until its host has the image."
    if row.status == Status.REQUESTED_DELETE and abilities.is_inherited(row):
        return f"The guest is older than its host's agent, which touches only its own. {guests.UNTIL_REPORTED}"
    return None


def _key_name(key: str) -> str:
    key_type, _, *comment = key.split(maxsplit=2)
    return comment[0] if comment else key_type


def _obvious_action(row: Request) -> str:
    return "start" if row.status == "STOPPED" else "stop"


@page(members)
def switch_power(request: PageRequest, id: UUID, action: PowerAction) -> HttpResponse:
    row = requests.find(request.actor, str(id))
    request.actor.require_member(row.project_id)

    def save(tx: Write, values: Values) -> Done:
        actions.switch_power(tx, requests.find(tx.actor, str(id)), actions.PowerChange(action=action))
        return Done(f"Asked the host to {action} {row.name}.")

    verb, back = action.title(), url("request", id)
    return form_view(
        request, title=f"{verb} {row.name}?", question=_POWER[action][1], submit=verb, save=save, back=back
    )


@page(everyone)
def console(request: PageRequest, id: UUID) -> HttpResponse:
    row = requests.find(request.actor, str(id))
    log = guests.console(request.actor, row)
    # Console output makes no event, so the page polls. An unchanged log must not disturb a reader's selection.
    version = digest(log["text"])
    if request.htmx and request.GET.get("have") == version:
        return HttpResponse(status=204)
    context = {"title": f"Console log of {row.name}", "row": row, "log": log, "version": version}
    return render(request, "workloads/console.html", context)


@page(everyone)
def terminal(request: PageRequest, id: UUID) -> HttpResponse:
    """Its script opens the websocket, which says why if the guest has no console just now."""
    row = requests.find(request.actor, str(id))
    if not consoles.may_watch(request.actor, row):
        raise Forbidden(consoles.MEMBERS_ONLY)
    context = {"title": f"Console of {row.name}", "row": row, "socket": consoles.socket_path(row)}
    return render(request, "workloads/terminal.html", context | {"log": _log_button(row)})


routes = [
    path("requests/<uuid:id>/terminal/", terminal, name="request-terminal"),
    path("requests/<uuid:id>/console/", console, name="request-console"),
    *(
        path(f"requests/<uuid:id>/{action}/", switch_power, {"action": action}, name=f"request-{action}")
        for action in guests.POWER_ACTIONS
    ),
]
