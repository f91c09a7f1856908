"""What the shared commands do on the server's own database. No server need be running."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from django.db.models import Count

from portal.api.kit.dry_runs import with_impact
from portal.commands.backend import Json, Progress
from portal.placement.remote import Reader
from scheduler.actions.accounting import ledger, searches
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports import clouds, imports, ironic, manifests, placement_copy
from scheduler.actions.planning import fixes, losses, plans, proposals, studies, what_if
from scheduler.actors import COMMAND_LINE
from scheduler.cloud_contents import Cloud
from scheduler.engine.planning.resumable import Resumable
from scheduler.files import read_file
from scheduler.files.manifests import read_manifest, read_sections
from scheduler.inputs import parse, parse_json
from scheduler.models import PlanStatus, Request, Status
from scheduler.queries.imports import exports
from scheduler.queries.planning import capacity, plan_hosts
from scheduler.queries.planning import plans as plan_queries
from scheduler.queries.workloads import requests

T = TypeVar("T")


def _worked_out(work: Resumable[T], progress: Progress) -> T:
    result = studies.within(float("inf"), work, progress)
    assert result is not None
    return result


def _written(dry_run: bool, perform: Callable[[Write], Any]) -> Json:
    def once() -> Json:
        with ledger.write(COMMAND_LINE, dry_run=dry_run) as tx:
            return {**perform(tx), **with_impact(tx)}

    return searches.retrying(once)


class LocalBackend:
    def capacity(self, question: Json) -> Any:
        return capacity.table(COMMAND_LINE, parse(capacity.TableQuestion, question))

    def fixes(self, request: str, project: str | None) -> Any:
        return fixes.suggest(COMMAND_LINE, requests.find(COMMAND_LINE, request, project))

    def study(self, kind: Literal["losses", "what-if"], question: Json, progress: Progress) -> Any:
        if kind == "losses":
            return _worked_out(losses.study(parse(losses.LossQuestion, question)), progress)
        return _worked_out(what_if.study(parse(what_if.WhatIfQuestion, question)), progress)

    def latest_plans(self, count: int) -> list[Any]:
        latest = plan_queries.visible(COMMAND_LINE).order_by("-sequence")[:count]
        return plan_queries.describe(COMMAND_LINE, list(latest))

    def make_plan(self, question: Json, go: Json | None, progress: Progress) -> str:
        plan = proposals.draft(COMMAND_LINE, parse(proposals.NewPlan, question))
        options = parse(plans.PlanOptions, go or {})
        proposal = _worked_out(proposals.propose(plan), progress)
        with ledger.write(COMMAND_LINE) as tx:
            plans.create(tx, plan, proposal)
            if go is not None and (plan.status == PlanStatus.READY or options.partial):
                plans.apply(tx, plan, options)
        return str(plan.id)

    def steer_plan(self, id: str, doing: str, go: Json | None) -> None:
        inputs = [] if go is None else [parse(plans.PlanOptions, go)]
        with ledger.write(COMMAND_LINE) as tx:
            getattr(plans, doing)(tx, plan_queries.find(COMMAND_LINE, id), *inputs)

    def plan(self, id: str) -> Any:
        return plan_queries.describe(COMMAND_LINE, [plan_queries.find(COMMAND_LINE, id)])[0]

    def plan_parts(self, id: str, part: Literal["steps", "hosts"]) -> list[Any]:
        plan = plan_queries.find(COMMAND_LINE, id)
        if part == "hosts":
            return plan_hosts.describe(list(plan_hosts.in_order(plan)))
        return plan_queries.describe_steps(list(plan.steps.order_by("position")))

    def export(self, kind: str, format: str) -> bytes:
        return exports.export(COMMAND_LINE, kind, format)

    def import_file(self, kind: str, data: bytes, encoding: str | None, dry_run: bool, progress: Progress) -> Any:
        file, done = read_file(kind, data, encoding), 0

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            progress(done / len(file.records))

        return _written(dry_run, lambda tx: imports.import_file(tx, file, advance))

    def undecided(self, created_at: Any) -> tuple[int, object]:
        count = Request.objects.filter(created_at=created_at, status=Status.REQUESTED_NEW).count()
        return count, count

    def count_requests(self, created_at: Any) -> Counter[str]:
        return Counter(dict(Request.objects.filter(created_at=created_at).values_list("status").annotate(Count("id"))))

    def import_nodes(self, data: bytes, prune: bool, complete: bool, dry_run: bool) -> Any:
        listing = ironic.read(data)
        return _written(dry_run, lambda tx: ironic.sync(tx, listing, prune=prune, complete=complete))

    def import_placement(self, replies: dict[str, str], prune: bool, dry_run: bool) -> Any:
        return vars(placement_copy.copy(COMMAND_LINE, Reader(replies).contents(), prune=prune, dry_run=dry_run))

    def import_cloud(self, cloud: bytes, prune: bool, seal: str | None) -> Any:
        read = parse_json(Cloud, cloud)
        files = read_sections(read.manifest)
        return _written(not seal, lambda tx: clouds.copy(tx, read, files, prune=prune, seal=seal))

    def apply(self, data: bytes, encoding: str | None, seal: str | None) -> Any:
        files = read_manifest(data, encoding)
        return _written(not seal, lambda tx: manifests.apply(tx, files, seal))
