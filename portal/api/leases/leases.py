from datetime import datetime
from typing import Any, Literal

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Resource
from portal.api.kit.shapes import shape
from portal.api.teams.approvals import decide_on
from scheduler.actions.leases import availability, lease_admission
from scheduler.actions.leases import leases as actions
from scheduler.actions.teams import approvals
from scheduler.engine.explanation import Explanation
from scheduler.inputs import parse
from scheduler.queries.leases import lease_timeline
from scheduler.queries.leases import leases as queries


class Leases(Resource):
    queries, view = queries, queries.LeaseView
    actions_module, create_input, update_input = actions, lease_admission.NewLease, lease_admission.LeaseChange
    ordering = ("sequence",)
    named_within_project = True
    admins_only = False

    def filter_set(self) -> Any:
        return queries.filters_for(self.actor)

    @action(["post"], detail=False)
    @shape(availability.Availability, takes=lease_admission.NewLease, writes=False)
    def availability(self, request: Request) -> Response:
        """Whether this lease would be accepted, and when its size is free. Nothing is stored."""
        return Response(availability.check(self.actor, parse(lease_admission.NewLease, request.data)))

    @action(["get"], detail=False)
    @shape(
        lease_timeline.Timeline,
        parameters={"by": Literal["project", "host", "aggregate"], "aggregate": str, "start": datetime, "days": int},
    )
    def timeline(self, request: Request) -> Response:
        """Leases over time, by project, host or aggregate."""
        return Response(lease_timeline.timeline(self.actor, parse(lease_timeline.View, request.query_params.dict())))

    @action(["post"], detail=True)
    @shape(queries.LeaseView, takes=approvals.Verdict)
    def approve(self, request: Request, reference: str) -> Response:
        """Approve it, or the change to it that is pending. Send If-Match to be sure of what you approve."""
        return decide_on(self, reference, approvals.approve)

    @action(["post"], detail=True)
    @shape(queries.LeaseView, takes=approvals.Verdict)
    def reject(self, request: Request, reference: str) -> Response:
        """Reject it, or the change to it that is pending."""
        return decide_on(self, reference, approvals.reject)

    @action(["get"], detail=True)
    @shape(Explanation)
    def explanation(self, request: Request, reference: str) -> Response:
        """The latest search for room: at acceptance, after an edit, or for a replacement."""
        return Response(queries.explanation(self.actor, self.find(reference)))
