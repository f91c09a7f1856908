from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.html import format_html

from portal.pages.kit import (
    Bulk,
    Column,
    Done,
    Filter,
    Listing,
    PageRequest,
    badges,
    choices,
    described,
    everyone,
    fleet_viewers,
    form_view,
    list_view,
    members,
    page,
    url,
)
from portal.pages.kit.forms import Values
from portal.pages.moves import new_move
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import moves as actions
from scheduler.models import Move, MoveStatus
from scheduler.queries.accounting import events
from scheduler.queries.moves import allowed_steps, moves

STEPS = {"confirm": actions.confirm, "revert": actions.revert, "abandon": actions.abandon}
UNMANAGED = "Where no agent does the work, this is your word that the guest"


def _bulk(step: str, done: str, question: str) -> Bulk:
    def run(tx: Write, rows: list[Move], values: Values) -> None:
        for row in rows:
            STEPS[step](tx, row)

    return Bulk(step.capitalize(), run, done, question=question, who=members)


def _change(old: object, new: object) -> object:
    return old if old == new else format_html("{} → {}", old, new)


def _sizes(move: moves.MoveView) -> object:
    old, new = badges.size(move["old_resources"]), badges.size(move["resources"])
    named = move["old_flavor"] != move["flavor"] or old == new
    return _change(move["old_flavor"] or old, move["flavor"] or new) if named else _change(old, new)


LISTING = Listing(
    "move",
    moves,
    order="-sequence",
    columns=[
        Column("Request", lambda each: badges.link(each["request"], "move", each["id"]), "request__name", "name"),
        Column("Kind", lambda each: each["kind"].capitalize(), sort="kind"),
        Column("Status", lambda each: badges.state(each["status"]), sort="status"),
        Column("Project", "project", sort="request__project__name", css="nowrap"),
        Column("Host", lambda each: _change(each["source"], each["destination"]), css="nowrap", who=fleet_viewers),
        Column("Size", _sizes),
        Column("Since", "status_at", sort="status_at"),
    ],
    filters=[
        Filter("status", "Status", [(status, badges.state_label(status)) for status in MoveStatus.values]),
        Filter("kind", "Kind", Move.Kind.choices),
        Filter("project", "Project", choices.project_names),
        Filter("host", "Host", suggest="host", who=fleet_viewers),
    ],
    bulk=[
        _bulk("confirm", "Confirmed {}.", f"Each frees its old host and size. {UNMANAGED} has arrived."),
        _bulk("revert", "Reverting {}.", f"Each goes back to its old host and size. {UNMANAGED} is there."),
    ],
    empty="Open a request to migrate or resize it.",
)


@page(everyone)
def move_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING)


@page(everyone)
def move_detail(request: PageRequest, id: UUID) -> HttpResponse:
    actor = request.actor
    row, item = described(moves, actor, id)
    history = events.history(actor, f"move/{id}")
    stages = [(event["data"]["status"], event["data"]["leg"]) for event in history]
    context = {
        "title": f"{row.get_kind_display()} {item['request']}",
        "live": f"move/{id} host/",
        "item": item,
        "move": row,
        "steps": allowed_steps.open_to(actor, row),
        "explanation": moves.explanation(actor, row),
        "timeline": [event for index, event in enumerate(history) if stages[index] not in stages[:index]],
    }
    return render(request, "moves/move.html", context)


def _question(move: Move, step: str) -> str:
    evacuation = move.kind == Move.Kind.EVACUATE
    if step == "abandon":
        return (
            "This is your word that the host which is down is off. The guest then counts as being where it was last "
            "known to be, and any copy at the other end is removed."
        )
    if step == "confirm":
        lost = " If the old host returns, it removes the old disk." if evacuation else ""
        word = "" if move.arrived else "This is your word that the guest has arrived. "
        return f"{word}Its old host and size are freed, and it can no longer be reverted.{lost}"
    if not move.by_agents:
        return "This is your word that the guest is on its old host, at its old size. The other end is freed at once."
    if not move.arrived:
        return "Nothing has moved yet, so the guest stays as it is."
    if evacuation:
        return "The rebuilt guest and its local disk are destroyed. The old one starts again when its host returns."
    return "The guest goes back to its old host and size, with its disk. A change of size restarts it."


@page(members)
def move_step(request: PageRequest, id: UUID, step: str) -> HttpResponse:
    row = moves.find(request.actor, str(id))
    if request.method != "POST":
        allowed_steps.require(request.actor, row, step)
    noun = "resize" if row.kind == Move.Kind.RESIZE else "move"

    def save(tx: Write, values: Values) -> Done:
        move = STEPS[step](tx, moves.find(tx.actor, str(id)))
        now = "on its way back" if move.status == MoveStatus.MOVING else badges.state_label(move.status).lower()
        return Done(f"The {noun} of {move.name}: {now}.")

    return form_view(
        request,
        title=f"{step.capitalize()} the {noun} of {row.name}?",
        question=_question(row, step),
        submit=step.capitalize(),
        danger=step == "abandon" or (step, row.kind) == ("revert", Move.Kind.EVACUATE),
        save=save,
        back=url("request", row.request_id),
    )


routes = [
    path("moves/", move_list, name="moves"),
    path("moves/<uuid:id>/", move_detail, name="move"),
    *(path(f"moves/<uuid:id>/{step}/", move_step, {"step": step}, name=f"move-{step}") for step in STEPS),
    *new_move.routes,
]
