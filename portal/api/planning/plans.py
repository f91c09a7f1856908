from collections.abc import Callable
from typing import Any

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit import paging
from portal.api.kit.resources import Readable
from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import Reply, write
from scheduler.actions.planning import plan_hosts, plans, proposals, studies
from scheduler.inputs import parse
from scheduler.queries.planning import plan_hosts as host_queries
from scheduler.queries.planning import plans as plan_queries
from scheduler.queries.planning.plan_hosts import PlanHostView
from scheduler.queries.planning.plans import PlanView, StepView

PLANNING_SECONDS = 2
"""A plan that takes longer is left to a worker."""


class Plans(Readable):
    queries, view, create_input = plan_queries, PlanView, proposals.NewPlan
    ordering = ("-sequence",)

    def create(self, request: Request) -> Response:
        """Plan a drain, a maintenance, a rebalance, or room for a request. Nothing moves until the plan is applied."""
        self.actor.require_admin("make plans")
        plan = proposals.draft(self.actor, parse(proposals.NewPlan, request.data))
        proposal = studies.within(PLANNING_SECONDS, proposals.propose(plan))
        return write(request, lambda tx: Reply(self.show(plans.create(tx, plan, proposal)), 201))

    @shape(Page[StepView], parameters={"limit": paging.Limit, "cursor": str})
    @action(["get"], detail=True)
    def steps(self, request: Request, reference: str) -> Response:
        """Its moves, in order."""
        found, next_url = paging.page(request, self.find(reference).steps.all(), ("position",))
        return Response({"results": plan_queries.describe_steps(found), "next": next_url})

    @shape(Page[PlanHostView], parameters={"limit": paging.Limit, "cursor": str})
    @action(["get"], detail=True)
    def hosts(self, request: Request, reference: str) -> Response:
        """The hosts of a rolling maintenance, in order."""
        found, next_url = paging.page(request, host_queries.in_order(self.find(reference)), ("position",))
        return Response({"results": host_queries.describe(found), "next": next_url})

    def _do_to_host(self, reference: str, act: Callable[..., Any], host: str) -> Response:
        return self.change(reference, lambda tx, row: Reply(host_queries.describe([act(tx, row, host)])[0]))

    @shape(PlanHostView, parameters={"host": str})
    @action(["post"], detail=True, url_path="hosts/(?P<host>[^/]+)/done")
    def done(self, request: Request, reference: str, host: str) -> Response:
        """The work on a host that was handed over is finished. It is enabled once it passes the health check."""
        return self._do_to_host(reference, plan_hosts.done, host)

    @shape(PlanHostView, parameters={"host": str})
    @action(["post"], detail=True, url_path="hosts/(?P<host>[^/]+)/skip")
    def skip(self, request: Request, reference: str, host: str) -> Response:
        """Go on without this host. One that was handed over stays disabled."""
        return self._do_to_host(reference, plan_hosts.skip, host)

    def _do(self, reference: str, act: Callable[..., Any], *inputs: Any) -> Response:
        return self.change(reference, lambda tx, row: Reply(self.show(act(tx, row, *inputs))))

    @shape(PlanView, takes=plans.PlanOptions)
    @action(["post"], detail=True)
    def apply(self, request: Request, reference: str) -> Response:
        """Disable a drain's hosts and start moving. A stale or blocked plan gets 409."""
        return self._do(reference, plans.apply, parse(plans.PlanOptions, request.data))

    @shape(PlanView)
    @action(["post"], detail=True)
    def replan(self, request: Request, reference: str) -> Response:
        """Work a plan out again before it is applied."""
        return self._do(reference, plans.replan)

    @shape(PlanView)
    @action(["post"], detail=True)
    def pause(self, request: Request, reference: str) -> Response:
        """Start no more moves."""
        return self._do(reference, plans.pause)

    @shape(PlanView, takes=plans.PlanOptions)
    @action(["post"], detail=True)
    def resume(self, request: Request, reference: str) -> Response:
        """Go on after a pause."""
        return self._do(reference, plans.resume, parse(plans.PlanOptions, request.data))

    @shape(PlanView)
    @action(["post"], detail=True)
    def cancel(self, request: Request, reference: str) -> Response:
        """Start no more moves, and enable the hosts that the plan disabled."""
        return self._do(reference, plans.cancel)
