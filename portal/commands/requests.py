"""`moorage run` and `moorage why`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from portal.commands.base import AnsweringCommand, Exit, Failure, Options, chosen, pair
from portal.commands.following import add_waiting, follow, state_of
from portal.commands.output import Output
from portal.commands.server import Server
from scheduler import request_options
from scheduler.actions.workloads.public_keys import refuse_private
from scheduler.errors import Refusal

_PLAIN = {
    "flavor": "A named size",
    "image": "What it starts from. For a container, also any image reference",
    "kind": "vm (the default), container or baremetal",
    "project": "Needed if you belong to several",
    "zone": "An availability zone",
    "group": "A group whose rule it follows",
    "lease": "A lease to draw from",
    "root_pool": "The storage pool for its root disk",
    "expires_at": "When it is deleted, such as 2030-01-31T09:00:00Z",
}
_LISTS = {"networks": ("network", "A network to join"), "volumes": ("volume", "A volume to attach")}
_MAPPINGS = {
    "resources": ("resource", "An amount, such as VCPU=2"),
    "extra_specs": ("spec", "An extra spec"),
    "metadata": ("metadata", "A key of your own"),
    "environment": ("env", "A variable for a container"),
}
# The field `wait` is set by --no-queue, since --wait follows the request.
_OPTIONS = [option for option in request_options.ALL if option.name != "wait"]
_ENDED = ("STOPPED", "ERROR", "DELETED")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise Failure(f"Cannot read {file}: {error}") from None


def _public_key_in(file: Path) -> str:
    try:
        return refuse_private(_text_of(file))
    except ValueError as error:
        raise Failure(f"{file} was not sent. {error}.", Exit.USAGE) from None


class Run(AnsweringCommand[Server]):
    help = "Submit a request for a VM, a container or a machine. Exits 1 if it fails, or a dry run finds no room."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("name", metavar="NAME", help="For the new request")
        parser.add_argument("command", nargs="*", help="After --, a container's program and arguments")
        add_waiting(parser, "Follow it until it runs")
        parser.add_argument("--until-exit", action="store_true", help="Follow a job to its end, and print its output")
        parser.add_argument("--dry-run", action="store_true", help="Say whether it would fit now, and store nothing")
        parser.add_argument("--no-queue", action="store_true", help="Fail if nothing fits now")
        for name, help in _PLAIN.items():
            parser.add_argument(_flag(name), help=help)
        for name, (flag, help) in _LISTS.items():
            parser.add_argument(_flag(flag), dest=name, action="append", metavar="NAME", help=help)
        for name, (flag, help) in _MAPPINGS.items():
            parser.add_argument(_flag(flag), dest=name, action="append", type=pair, metavar="KEY=VALUE", help=help)
        parser.add_argument("--ssh-key", action="append", type=Path, metavar="FILE", help="A public key")
        parser.add_argument("--user-data", type=Path, metavar="FILE", help="For cloud-init")
        for option in _OPTIONS:
            kinds: dict[type, dict[str, Any]] = {bool: {"action": "store_true"}, list: {"action": "append"}}
            how = kinds.get(option.kind) or {"type": option.kind, "choices": option.choices or None}
            flag = _flag(option.name.removesuffix("s") if option.kind is list else option.name)
            parser.add_argument(flag, dest=option.name, default=None, help=option.label, **how)

    def _body(self, options: Options) -> dict[str, Any]:
        body = chosen(options, "name", *_PLAIN, *_LISTS, *(option.name for option in _OPTIONS))
        body |= {name: dict(pairs) for name, pairs in chosen(options, *_MAPPINGS).items()}
        if options["command"]:
            body = {"kind": "container"} | body | {"command": options["command"]}
        if options["ssh_key"]:
            body["ssh_keys"] = [_public_key_in(file) for file in options["ssh_key"]]
        if options["user_data"]:
            body["user_data"] = _text_of(options["user_data"])
        return body | {"wait": not options["no_queue"]}

    def answer(self, options: Options) -> Any:
        request = self.backend.post("requests/", self._body(options), dry_run=options["dry_run"])
        if options["dry_run"] or not (options["wait"] or options["until_exit"]):
            return request
        awaited = _ENDED if options["until_exit"] else ("RUNNING", *_ENDED)
        request = follow(self.backend, self.output, request["id"], lambda each: each["status"] in awaited, options)
        if options["until_exit"]:
            request["output"] = self.backend.get(f"requests/{request['id']}/console/")["text"]
        return request

    def show(self, answer: Any) -> None:
        if explanation := answer.get("explanation"):
            show_explanation(self.output, explanation)
            verdict = f"{answer['name']} {'fits' if explanation['fits'] else 'does not fit'} now."
            self.output.write(" ".join(filter(None, [verdict, answer["reason"], "Nothing was stored."])))
        elif "output" in answer:
            self.output.write(answer["output"].replace("\r\n", "\n").removesuffix("\n"))
            self.output.say(state_of(answer))
        else:
            self.output.write(state_of(answer))

    def judge(self, answer: Any, options: Options) -> None:
        if options["dry_run"] and not answer["explanation"]["fits"]:
            raise Failure("It would have to wait." if answer["wait"] else "It would fail.")
        if answer["exit_code"] or (answer["status"] in _ENDED and not answer["exited_at"]):
            raise Failure(f"{answer['name']} failed.")


def show_explanation(output: Output, explanation: Any) -> None:
    steps = [step for step in explanation["rules"] if step["removed"] != 0]
    if explanation["hosts"] is None:
        output.table(["In the way"], ([step["summary"]] for step in steps))
    else:
        rows = [
            ("all hosts", None, explanation["hosts"]),
            *((s["summary"], s["removed"], s["remaining"]) for s in steps),
        ]
        output.table(["Hosts", "Ruled out", "Left"], rows)
    scores = (
        (each["host"], f"{each['score']:.3f}", ", ".join(f"{name} {part:+.2f}" for name, part in each["parts"].items()))
        for each in explanation["best"]
    )
    output.table(["Best hosts", "Score", "From"], scores)
    misses = (
        (each["host"], "; ".join(lack["detail"] or lack["summary"] for lack in each["lacks"]))
        for each in explanation["nearest_misses"]
    )
    output.table(["Nearest misses", "Why not"], misses)
    output.table(["It preempts"], ([name] for name in explanation.get("victims", ())))


class Why(AnsweringCommand[Server]):
    help = "Say why a request is where it is, or why it waits and what would make it fit."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("request", metavar="REQUEST", help="Its name or id")
        parser.add_argument("--project", help="Needed when several projects use the name")

    def answer(self, options: Options) -> Any:
        self.request = self.backend.find("requests", options["request"], options["project"])
        if self.request["status"] == "PENDING_APPROVAL":
            return {"reason": self.request["reason"], "fixes": []}
        try:
            explanation = self.backend.get(f"requests/{self.request['id']}/explanation/")
        except Refusal as refusal:
            if refusal.code != "not_decided":
                raise
            raise Failure(f"{state_of(self.request)} {refusal.message}") from None
        return explanation | {"fixes": self._fixes()}

    def _fixes(self) -> list[Any]:
        try:
            return self.backend.get(f"requests/{self.request['id']}/fixes/")["results"]
        except Refusal as refusal:
            if refusal.code != "not_waiting":
                raise
            return []

    def show(self, answer: Any) -> None:
        self.output.write(state_of(self.request) + "\n")
        if "rules" in answer:
            show_explanation(self.output, answer)
        self.output.table(["What would make it fit"], ([fix["summary"]] for fix in answer["fixes"]))
