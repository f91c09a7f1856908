"""Leases on a time axis, and on the same axis the times at which a size is free."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from portal.pages.kit import PageForm, PageRequest, choices, everyone, members, page, url
from portal.pages.leases.lease_forms import SizeForm
from portal.pages.leases.time_axis import Axis
from scheduler.actions.leases import availability
from scheduler.actions.leases.lease_admission import NewLease
from scheduler.actors import Actor
from scheduler.errors import Refusal
from scheduler.inputs import parse
from scheduler.queries.fleet import aggregates
from scheduler.queries.leases import lease_timeline


class ViewForm(PageForm):
    by = forms.ChoiceField(label="Rows", choices=[(by, f"By {by}") for by in ("host", "aggregate", "project")])
    aggregate = forms.TypedChoiceField(label="Hosts in", required=False, empty_value=None)
    day = forms.DateField(label="From", widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))
    days = forms.TypedChoiceField(label="Show", coerce=int, choices=[(1, "1 day"), (7, "1 week"), (28, "4 weeks")])

    def adapt(self, actor: Actor) -> None:
        if actor.sees_fleet:
            self.offer("aggregate", [("", "Any aggregate"), *choices.names(aggregates.visible(actor))])
        else:
            del self.fields["by"], self.fields["aggregate"]

    def clean_day(self) -> date:
        if not 1971 <= self.cleaned_data["day"].year < 9000:
            raise forms.ValidationError("The year must be from 1971 to 8999.")
        return self.cleaned_data["day"]


@page(everyone)
def timeline_page(request: PageRequest) -> HttpResponse:
    actor, today = request.actor, timezone.localdate()
    defaults = {"by": "host", "day": today, "days": 7}
    form = ViewForm(defaults | request.GET.dict(), actor=actor)
    form.is_valid()
    chosen = {name: form.cleaned_data.get(name, defaults.get(name)) for name in form.fields}
    start = timezone.make_aware(datetime.combine(chosen.pop("day"), time()))
    found = lease_timeline.timeline(actor, parse(lease_timeline.View, {**chosen, "start": start}))
    axis, step = Axis(found["start"], found["end"]), timedelta(days=chosen["days"])
    context = {
        "title": "Lease timeline",
        "form": form,
        "axis": axis,
        "noun": chosen.get("by", "project"),
        "rows": [
            {**row, "lanes": axis.lanes(row["leases"]), "hold_lanes": axis.lanes(row["holds"])} for row in found["rows"]
        ],
        "more": found["row_count"] - len(found["rows"]),
        "earlier": url("lease-timeline", **request.GET.dict() | {"day": (start - step).date()}),
        "later": url("lease-timeline", **request.GET.dict() | {"day": (start + step).date()}),
        "zone": timezone.get_current_timezone_name(),
        "may_reserve": members(actor),
        **_when_free(request, axis),
    }
    return render(request, "leases/timeline.html", context)


def _when_free(request: PageRequest, axis: Axis) -> dict[str, Any]:
    asked = "unit" in request.GET
    form = SizeForm(request.GET if asked else None, actor=request.actor)
    form.fields["project"].widget.attrs["autofocus"] = False
    since = max(axis.start, timezone.now())
    if not form.is_valid():
        return {"size_form": form}
    try:
        wanted = parse(NewLease, {**form.values(), "start": since, "end": since + timedelta(hours=1)})
        free = availability.check(request.actor, wanted, shown_from=since)["free"]
    except Refusal as refusal:
        form.show(refusal)
        return {"size_form": form}
    chosen = {name: value or "" for name, value in form.cleaned_data.items()}
    return {"size_form": form, "answered": True, "strip": axis.place(free), "reserve_url": url("lease-new", **chosen)}
