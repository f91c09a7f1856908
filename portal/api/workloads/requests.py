from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.resources import Resource
from portal.api.kit.shapes import Results, shape
from portal.api.kit.writing import Reply, actor_of, flag, write
from portal.api.teams.approvals import decide_on
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import moves
from scheduler.actions.planning import fixes
from scheduler.actions.teams import approvals, lifetimes
from scheduler.actions.workloads import admission, guests, rebuilds, reports
from scheduler.actions.workloads import requests as actions
from scheduler.engine.explanation import Explanation
from scheduler.inputs import parse
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries.moves import moves as move_queries
from scheduler.queries.workloads import guests as guest_queries
from scheduler.queries.workloads import requests as queries


class Requests(Resource):
    queries, view = queries, queries.RequestView
    actions_module, create_input, update_input = actions, admission.NewRequest, admission.RequestChange
    ordering = ("sequence",)
    named_within_project = True
    admins_only = False

    def listed(self) -> QuerySet:
        requests = queries.visible(self.actor).select_related(None)
        return requests if self.request.query_params.get("status") else queries.live(requests)

    def described(self, rows: Sequence[Any]) -> Any:
        return super().described(queries.with_related(rows))

    def find(self, reference: str) -> Any:
        # A repeated DELETED report must get 200, although the name went with the request. Output outlasts it too.
        project = self.request.query_params.get("project")
        return queries.find(self.actor, reference, project, or_deleted=self.action in ("report", "console"))

    def filter_set(self) -> Any:
        return queries.filters_for(self.actor)

    def written(self, tx: Write, row: Any) -> Any:
        foreseen = tx.dry_run and row.status in TO_BE_PLACED
        return self.show(row) | ({"explanation": actions.foresee(tx, row)} if foreseen else {})

    @shape(queries.RequestView, status=202, parameters={"force": bool, "delete_disks": bool})
    def destroy(self, request: Request, reference: str) -> Response:
        """An adopted guest's own disks and volumes stay on its host, unless an admin gives `delete_disks`."""
        force, disks = flag(request, "force"), flag(request, "delete_disks")
        return self.change(
            reference, lambda tx, row: Reply(self.show(actions.delete(tx, row, force=force, delete_disks=disks)), 202)
        )

    @action(["post"], detail=False)
    @shape(Results[queries.RequestView], takes=actions.NewRequests, status=201)
    def bulk(self, request: Request) -> Response:
        """Create up to 1,000 requests. All are stored or none."""
        data = parse(actions.NewRequests, request.data)

        def create(tx: Write) -> Reply:
            created = actions.create_all(tx, data.requests, atomic=data.atomic)
            foreseen = {"explanation": actions.foresee(tx, created[0])} if tx.dry_run and data.atomic else {}
            return Reply(status=201, later=lambda: {"results": queries.describe(self.actor, created)} | foreseen)

        return write(request, create)

    @action(["post"], detail=True)
    @shape(queries.RequestView, takes=approvals.Verdict)
    def approve(self, request: Request, reference: str) -> Response:
        """Approve it, or the change to it that is pending. Send If-Match to be sure of what you approve."""
        return decide_on(self, reference, approvals.approve)

    @action(["post"], detail=True)
    @shape(queries.RequestView, takes=approvals.Verdict)
    def reject(self, request: Request, reference: str) -> Response:
        """Reject it, or the change to it that is pending."""
        return decide_on(self, reference, approvals.reject)

    @action(["post"], detail=True)
    @shape(queries.RequestView, takes=lifetimes.Extension)
    def extend(self, request: Request, reference: str) -> Response:
        """Put off its expiry."""
        data = parse(lifetimes.Extension, request.data)
        return self.change(reference, lambda tx, row: Reply(self.show(lifetimes.extend(tx, row, data))))

    @action(["post"], detail=True)
    @shape(queries.RequestView, takes=reports.Report)
    def report(self, request: Request, reference: str) -> Response:
        """Say, from the host's side, what has become of the guest."""
        data = parse(reports.Report, request.data)
        if self.actor.host_id:
            return write(request, lambda tx: Reply(reports.report_as_agent(tx, reference, data)))
        return self.change(reference, lambda tx, row: Reply(self.show(reports.report(tx, row, data))))

    @action(["get", "post"], detail=True)
    @shape(guest_queries.GuestView, method="GET")
    @shape(guest_queries.GuestView, method="POST", takes=guests.PowerChange, status=202)
    def power(self, request: Request, reference: str) -> Response:
        """POST asks the host to start, stop or reboot the guest. Both give the outcome so far, and what is refused."""
        if request.method != "POST":
            return Response(guest_queries.describe(self.actor, self.find(reference)))
        data = parse(guests.PowerChange, request.data)
        return self.change(
            reference,
            lambda tx, row: Reply(guest_queries.describe(self.actor, guests.switch_power(tx, row, data)), 202),
        )

    @action(["get"], detail=True)
    @shape(guest_queries.ConsoleView)
    def console(self, request: Request, reference: str) -> Response:
        """The end of the guest's serial console, or of a container's output, as its host last sent it.

        It outlasts the guest. A name that no live request has means the last one that had it.
        """
        return Response(guest_queries.console(self.actor, self.find(reference)))

    @action(["post"], detail=True)
    @shape(queries.RequestView, takes=rebuilds.NewRebuild, status=202)
    def rebuild(self, request: Request, reference: str) -> Response:
        """Replace the guest and its disk with a new one from the image. It keeps its host, claim and name."""
        data = parse(rebuilds.NewRebuild, request.data)
        return self.change(reference, lambda tx, row: Reply(self.show(rebuilds.start(tx, row, data)), 202))

    @action(["post"], detail=True)
    @shape(move_queries.MoveView, takes=moves.NewMove, status=201)
    def move(self, request: Request, reference: str) -> Response:
        """Migrate, resize or evacuate it. Both ends are held until the move is confirmed or reverted."""
        data = parse(moves.NewMove, request.data)

        def start(tx: Write, row: Any) -> Reply:
            move = moves.start(tx, row, data)
            foreseen = {"explanation": move_queries.explanation(self.actor, move)} if tx.dry_run else {}
            return Reply({**move_queries.describe(self.actor, [move])[0], **foreseen}, 201)

        return self.change(reference, start)

    @action(["post"], detail=True, url_path="explain-move")
    @shape(Explanation, takes=moves.NewMove, writes=False)
    def explain_move(self, request: Request, reference: str) -> Response:
        """Where this move would go now, or why nowhere. Nothing is stored."""
        return Response(moves.explain(self.actor, self.find(reference), parse(moves.NewMove, request.data)))

    @action(["get"], detail=True)
    @shape(Explanation)
    def explanation(self, request: Request, reference: str) -> Response:
        """The scheduler's latest decision."""
        return Response(queries.explanation(self.actor, self.find(reference)))

    @shape(fixes.Fixes)
    @action(["get"], detail=True)
    def fixes(self, request: Request, reference: str) -> Response:
        """What would make a waiting request fit. The engine has tried each."""
        return Response(fixes.suggest(self.actor, self.find(reference)))


class Explain(APIView):
    @shape(Explanation, takes=admission.NewRequest, writes=False)
    def post(self, request: Request) -> Response:
        """What the scheduler would decide for this request now. Nothing is stored."""
        return Response(actions.explain(actor_of(request), parse(admission.NewRequest, request.data)))
