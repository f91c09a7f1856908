"""The hosts of a rolling maintenance, on its plan's page."""

from typing import Any
from uuid import UUID

from django.db.models import Case, When
from django.http import HttpResponse
from django.urls import path

from portal.pages.kit import Done, PageForm, PageRequest, admins, badges, form_view, page
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import plan_hosts as actions
from scheduler.models import Plan, PlanHost
from scheduler.models.plan_hosts import OPEN, OUT
from scheduler.queries.fleet import hosts
from scheduler.queries.planning import plan_hosts, plans

SHOWN = 200
_STEPS = {
    "done": (actions.done, "Done", "The host is enabled again once it passes the health check."),
    "skip": (actions.skip, "Skip", "The plan goes on without the host. If it was handed over, it stays disabled."),
}
_OPEN_IN = {"done": (PlanHost.Status.HANDED_OVER,), "skip": OPEN}


def on_plan_page(request: PageRequest, plan: Plan) -> dict[str, Any]:
    if plan.kind != Plan.Kind.MAINTENANCE:
        return {}
    urgency = Case(When(status__in=OUT, then=0), When(reason__isnull=False, then=1), default=2)
    rows = sorted(plan_hosts.in_order(plan).order_by(urgency, "position")[:SHOWN], key=lambda row: row.position)

    def buttons(row: PlanHost) -> list[badges.Button]:
        return [
            badges.Button(label, badges.url(f"plan-host-{doing}", plan.id, row.host_id), style="btn-sm", dialog=True)
            for doing, (_, label, _) in _STEPS.items()
            if request.actor.is_admin and row.status in _OPEN_IN[doing]
        ]

    return {"hosts": list(zip(plan_hosts.describe(rows), map(buttons, rows), strict=True))}


@page(admins)
def host_step(request: PageRequest, id: UUID, host_id: UUID, doing: str) -> HttpResponse:
    plan, host = plans.find(request.actor, str(id)), hosts.find(request.actor, str(host_id))
    act, label, question = _STEPS[doing]

    def save(tx: Write, values: Values) -> Done:
        row = act(tx, plans.find(tx.actor, str(id)), str(host_id))
        return Done(f"{host.name}: {row.get_status_display().lower()}.")

    back = badges.url("plan", plan.id)
    return form_view(request, PageForm, title=host.name, question=question, submit=label, save=save, back=back)


routes = [
    path(f"plans/<uuid:id>/hosts/<uuid:host_id>/{doing}/", host_step, {"doing": doing}, name=f"plan-host-{doing}")
    for doing in _STEPS
]
