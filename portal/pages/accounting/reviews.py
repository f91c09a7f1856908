"""The one page for all that waits for an admin after a restore, a rollback or a jump of the clock."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.html import format_html, format_html_join
from django.utils.text import get_text_list

from portal.pages.kit import Done, PageForm, PageRequest, admins, badges, fleet_viewers, form_view, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting import held_orders as actions
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.models import Order
from scheduler.queries.accounting import held_orders, snapshots
from scheduler.queries.fleet import unknown_guests

# Kind → its label, and the name of its object's page.
KINDS = {
    Order.EXPIRY: ("Expiry", "request"),
    Order.LEASE_END: ("Lease end", "lease"),
    Order.DELETE: ("Delete", "request"),
    Order.START: ("Deploy", "request"),
    Order.REBUILD: ("Rebuild", "request"),
    Order.POWER: ("Power", "request"),
    Order.MOVE: ("Move", "move"),
    Order.PLAN: ("Plan", "plan"),
    Order.WIPE: ("Wipe", "host"),
    Order.VOLUME: ("Volume", "volume"),
}
_ONCE_DROPPED = {
    Order.EXPIRY: "The request then has no expiry time. To give it a later one instead, edit the request.",
    Order.DELETE: "The request is kept. It loses an expiry time that has passed, and leaves a lease that is over.",
    Order.REBUILD: "The guest keeps its disk, and the request gets its old image back.",
    Order.POWER: "The guest stays on or off as it is.",
    Order.PLAN: "The plan is paused.",
    Order.WIPE: "The machine is withheld from the pool, and can be adopted for whoever has it.",
    Order.VOLUME: "The volume is kept, and stays attached or not as its host has it.",
}


class FinishForm(PageForm):
    without_unheard_hosts = forms.BooleanField(
        label="Finish without the hosts that have not reported",
        help_text="If one of them runs a guest whose deploy is held, that guest will run twice.",
        error_messages={"required": "Some hosts have not reported. Wait for them, or tick this."},
    )

    def adapt(self, actor: Actor) -> None:
        if not self.initial["unheard"]:
            del self.fields["without_unheard_hosts"]


@page(fleet_viewers)
def review(request: PageRequest) -> HttpResponse:
    found = held_orders.review(request.actor)
    held = [_labelled(order) for order in sorted(found["held"], key=lambda order: not order["overdue"])]
    context = {
        "title": "Restore review",
        "review": found,
        "held": held,
        "held_count": sum(found["held_counts"].values()),
    }
    context["reattachable"] = len(unknown_guests.sure_copies(snapshots.head().doubted_revision))
    return render(request, "accounting/review.html", context)


def _labelled(order: held_orders.HeldOrder) -> dict[str, Any]:
    label, page_name = KINDS[Order(order["kind"])]
    return {**order, "label": label, "page": page_name}


@page(admins)
def decide(request: PageRequest, kind: str, id: UUID, dropping: bool) -> HttpResponse:
    order, row = held_orders.find(snapshots.head(), kind, str(id))
    what = f"the {KINDS[order][0].lower()} order of {row.name}"

    def save(tx: Write, values: Values) -> Done:
        (actions.drop if dropping else actions.proceed)(tx, kind, str(id))
        return Done(f"Dropped {what}." if dropping else f"Let {what} through.")

    return form_view(
        request,
        title=f"Drop {what}?" if dropping else f"Let {what} through?",
        question=_ONCE_DROPPED.get(order, "") if dropping else held_orders.describe(order, row)["effect"],
        submit="Drop" if dropping else "Let through",
        danger=not dropping,
        save=save,
        back=url("review"),
    )


@page(admins)
def finish(request: PageRequest) -> HttpResponse:
    found = held_orders.review(request.actor)
    at_once = [order for order in found["held"] if order["overdue"]]

    def save(tx: Write, values: Values) -> Done:
        actions.finish(tx, actions.Finish(id=found["id"], **values))
        return Done("Finished the review.", unchanged="No review is open.")

    return form_view(
        request,
        FinishForm,
        title="Finish the review?",
        question=_what_follows(at_once, found["unknown_guest_count"]),
        submit="Finish",
        danger=bool(at_once),
        initial={"unheard": bool(found["unheard_hosts"])},
        version=(found["id"], "The review has started again, so nothing was done. Read it anew."),
        save=save,
        back=url("review"),
    )


def _what_follows(at_once: list[held_orders.HeldOrder], unknown: int) -> str:
    names: dict[str, list[Any]] = {}
    for order in at_once:
        names.setdefault(order["effect"], []).append(order["name"])
    lines = [(_some_of(each), effect) for effect, each in names.items()]
    first = "These orders take effect at once." if lines else "No order takes effect at once."
    last = f"The room of {badges.counted(unknown, 'unknown guest')} stays held." if unknown else ""
    return format_html("{}{}<br>{}", first, format_html_join("", "<br><strong>{}:</strong> {}", lines), last)


def _some_of(names: list[Any], most: int = 10) -> str:
    more = [f"{len(names) - most:,} more"] if len(names) > most else []
    return get_text_list([*names[:most], *more], "and")


routes = [
    path("review/", review, name="review"),
    path("review/finish/", finish, name="review-finish"),
    path("review/orders/<str:kind>/<uuid:id>/proceed/", decide, {"dropping": False}, name="review-proceed"),
    path("review/orders/<str:kind>/<uuid:id>/drop/", decide, {"dropping": True}, name="review-drop"),
]
