"""The commands that make or steer a plan."""

import time
from argparse import ArgumentParser
from typing import Any, ClassVar

from portal.commands.backend import Backend, Json
from portal.commands.base import AnsweringCommand, Failure, Options, chosen

POLL_SECONDS = 0.5
LISTED = 50


class _PlanCommand(AnsweringCommand[Backend]):
    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--max-concurrent", type=int, metavar="N", help="Moves at once; 1 by default")
        parser.add_argument("--partial", action="store_true", default=None, help="Go ahead although blockers will stay")
        parser.add_argument(
            "--wait", action="store_true", help="Follow it to its end. A running worker makes the moves"
        )

    def go(self, options: Options) -> Json:
        return chosen(options, "max_concurrent", "partial")

    def view(self, id: str, options: Options) -> Json:
        with self.output.progress("Moves") as progress:
            while (view := self.backend.plan(id))["status"] in ("PLANNING", "APPLYING") and options["wait"]:
                progress(view["moves"]["done"] / max(view["moves"]["total"], 1))
                time.sleep(POLL_SECONDS)
        return {**view, "steps": self.backend.plan_parts(id, "steps")}

    def judge(self, answer: Any, options: Options) -> None:
        short = answer.get("status") in ("BLOCKED", "INCOMPLETE", "FAILED")
        if short or (options["wait"] and answer.get("status") in ("PAUSED", "CANCELLED")):
            raise Failure(answer["reason"] or f"The plan is {answer['status']}.")

    def show(self, answer: Any) -> None:
        output = self.output
        columns = ["request", "project", "source", "destination", *["gain"] * bool(answer["gain"]), "status", "reason"]
        steps = ([step[name] for name in columns] for step in answer["steps"])
        output.table([name.capitalize() for name in columns], steps)
        if answer["maintenance"]:
            hosts = self.backend.plan_parts(str(answer["id"]), "hosts")
            output.table(
                ["Host", "Status", "Reason"], ([each["host"], each["status"], each["reason"]] for each in hosts)
            )
        output.blockers("Blocker", answer["blockers"])
        output.leases(answer["leases"])
        if gain := answer["gain"]:
            output.write(f"{gain['measure'].replace('_', ' ').capitalize()}: {gain['before']:g} -> {gain['after']:g}")
        output.write(f"{answer['name']}: {answer['status']}. {answer['reason'] or ''}".rstrip())
        if answer["status"] == "READY" and (answer["steps"] or answer["kind"] in ("drain", "maintenance")):
            output.write(f"Nothing has changed. To go ahead: moorage plan apply {answer['id']}")


class Plan(_PlanCommand):
    help = "List, show or steer the plans that drain, maintain, rebalance and make-room have made."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        actions = ["list", "show", "apply", "replan", "pause", "resume", "cancel"]
        parser.add_argument("action", nargs="?", default="list", choices=actions, help="list by default")
        parser.add_argument("id", nargs="?", help="The plan")

    def answer(self, options: Options) -> Any:
        doing = options["action"]
        if doing == "list":
            return {"results": self.backend.latest_plans(LISTED)}
        if not options["id"]:
            raise Failure("Give the plan's id. 'moorage plan' lists them.")
        if doing != "show":
            self.backend.steer_plan(options["id"], doing, self.go(options) if doing in ("apply", "resume") else None)
        return self.view(options["id"], options)

    def show(self, answer: Any) -> None:
        if "results" not in answer:
            super().show(answer)
            return
        rows = ((p["id"], p["name"], p["status"], p["moves"]["done"], p["moves"]["total"]) for p in answer["results"])
        self.output.table(["Id", "Name", "Status", "Done", "Moves"], rows)


class _NewPlan(_PlanCommand):
    kind: ClassVar[str]
    asks: ClassVar[tuple[str, ...]]
    """The options that make up the question."""

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--apply", action="store_true", help="Apply the plan at once, rather than only show it")

    def answer(self, options: Options) -> Any:
        question, go = {"kind": self.kind, **chosen(options, *self.asks)}, self.go(options)
        with self.output.progress("Working it out") as progress:
            id = self.backend.make_plan(question, go if options["apply"] else None, progress)
        return self.view(id, options)


class Drain(_NewPlan):
    help = "Plan the moves that empty some hosts. Exits 1 if something blocks it."
    kind = "drain"
    asks: ClassVar[tuple[str, ...]] = ("hosts", "aggregate")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("hosts", nargs="*", metavar="HOST", help="By name or id")
        parser.add_argument("--aggregate", help="All of its hosts")


class Maintain(Drain):
    help = "Plan a rolling maintenance of some hosts. Exits 1 if one of them cannot be taken out of service."
    kind, asks = "maintenance", (*Drain.asks, "at_once", "return_timeout")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--at-once", type=int, metavar="N", help="Hosts out of service together; 1 by default")
        parser.add_argument("--return-timeout", type=int, metavar="SECONDS", help="How long to wait for a host")


class Rebalance(_NewPlan):
    help = "Plan a few moves that even out claims, empty hosts or cool hot ones."
    kind, asks = "rebalance", ("goal", "budget", "aggregate", "zone")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("goal", nargs="?", choices=["even", "empty", "load"], help="What the moves are for")
        parser.add_argument("--budget", type=int, help="The most moves; 10 by default")
        parser.add_argument("--aggregate", help="Only among its hosts")
        parser.add_argument("--zone", help="Only among its hosts")


class MakeRoom(_NewPlan):
    help = "Plan a few moves after which a waiting request fits."
    kind, asks = "make_room", ("request",)

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("request", help="Its name or id")
