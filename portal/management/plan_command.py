"""What the commands that make or steer a plan share."""

import time
from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from django.core.management import CommandError

from portal.management.answers import AnsweringCommand, chosen
from scheduler.actions.accounting import ledger
from scheduler.actions.planning import plans as actions
from scheduler.actions.planning import proposals
from scheduler.actors import COMMAND_LINE
from scheduler.inputs import parse
from scheduler.models import Plan, PlanStatus
from scheduler.queries.planning import plan_hosts, plans

POLL_SECONDS = 0.5


class PlanCommand(AnsweringCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--max-concurrent", type=int, metavar="N", help="Moves at once; 1 by default")
        parser.add_argument("--partial", action="store_true", default=None, help="Go ahead although blockers will stay")
        parser.add_argument(
            "--wait", action="store_true", help="Follow it to its end. A running worker makes the moves"
        )

    def go(self, options: Mapping[str, Any]) -> actions.PlanOptions:
        return parse(actions.PlanOptions, chosen(options, *actions.PlanOptions.model_fields))

    def view(self, plan: Plan, options: Mapping[str, Any]) -> dict[str, Any]:
        with self.progress() as progress:
            bar = progress.add_task("Moves")
            while True:
                [view] = plans.describe(COMMAND_LINE, [plans.find(COMMAND_LINE, str(plan.id))])
                if not options["wait"] or view["status"] not in (PlanStatus.PLANNING, PlanStatus.APPLYING):
                    return {**view, "steps": plans.describe_steps(list(plan.steps.order_by("position")))}
                progress.update(bar, completed=view["moves"]["done"], total=view["moves"]["total"])
                time.sleep(POLL_SECONDS)

    def print(self, answer: Any, options: Mapping[str, Any]) -> None:
        super().print(answer, options)
        short = answer.get("status") in (PlanStatus.BLOCKED, PlanStatus.INCOMPLETE, PlanStatus.FAILED)
        if short or (options["wait"] and answer.get("status") in (PlanStatus.PAUSED, PlanStatus.CANCELLED)):
            raise CommandError(answer["reason"] or f"The plan is {answer['status']}.")

    def show(self, answer: Any) -> None:
        columns = ["request", "project", "source", "destination", *["gain"] * bool(answer["gain"]), "status", "reason"]
        self.table(
            [name.capitalize() for name in columns], ([step[name] for name in columns] for step in answer["steps"])
        )
        if answer["maintenance"]:
            hosts = plan_hosts.describe(list(plan_hosts.in_order(plans.find(COMMAND_LINE, str(answer["id"])))))
            self.table(["Host", "Status", "Reason"], ([each["host"], each["status"], each["reason"]] for each in hosts))
        self.blockers("Blocker", answer["blockers"])
        self.leases(answer["leases"])
        if gain := answer["gain"]:
            self.stdout.write(
                f"{gain['measure'].replace('_', ' ').capitalize()}: {gain['before']:g} -> {gain['after']:g}"
            )
        self.stdout.write(f"{answer['name']}: {answer['status']}. {answer['reason'] or ''}".rstrip())
        if answer["status"] == PlanStatus.READY:
            self.stdout.write(f"Nothing has changed. To go ahead: moorage plan apply {answer['id']}")


class NewPlanCommand(PlanCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--apply", action="store_true", help="Apply the plan at once, rather than only show it")

    def make(self, question: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
        plan, go = proposals.draft(COMMAND_LINE, parse(proposals.NewPlan, question)), self.go(options)
        proposal = self.work_out(proposals.propose(plan))
        with ledger.write(COMMAND_LINE) as tx:
            actions.create(tx, plan, proposal)
            if options["apply"] and (plan.status == PlanStatus.READY or go.partial):
                actions.apply(tx, plan, go)
        return self.view(plan, options)
