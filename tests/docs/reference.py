"""Writes docs/reference/ and the table in docs/events.md from the code: `python -m tests.docs.reference`."""

import argparse
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest import mock

import django
from django.core import management

from portal import cli
from portal.commands import main as remote
from portal.commands.table import REMOTE, SHARED
from scheduler import events
from scheduler.agent import cli as agent

DOCS = Path(__file__).parents[2] / "docs"
REGENERATE = "python -m tests.docs.reference"

_DJANGOS_OWN = {"changepassword": "Set a user's password, as when it is lost."}
_ON_EVERY_ROUTE = {"limit", "cursor", "dry_run"}


def pages() -> dict[str, str]:
    return {"reference/commands.md": _commands(), "reference/rest.md": _routes(), "events.md": _events()}


def _page(title: str, *paragraphs: str) -> str:
    note = f"<!-- Generated from the code by `{REGENERATE}`. Do not edit. -->"
    return "\n\n".join([note, f"# {title}", *paragraphs]) + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def _events() -> str:
    """The page is written by hand down to its table, which ends it."""
    table = events.markdown_table()
    header = table.partition("\n")[0]
    return (DOCS / "events.md").read_text().partition(header)[0] + table + "\n"


def _routes() -> str:
    from drf_spectacular.generators import SchemaGenerator

    from portal.api.kit.openapi import PREFIX

    rows = defaultdict(list)
    for path, methods in SchemaGenerator().get_schema(public=True)["paths"].items():
        for method, operation in methods.items():
            route = f"`{method.upper()} {path.removeprefix(PREFIX)}`"
            summary = operation["summary"].partition("\n\n")[0].rstrip(".")
            rows[operation["tags"][0]].append([route, summary, _parameters(operation)])
    return _page(
        "REST routes",
        f"Every route is under `{PREFIX}`, and `{{reference}}` is an id or a name. [REST API](../api.md) has the "
        "rules that all\nroutes share, among them `limit`, `cursor` and `dry_run`, which are left out here. A running "
        "server shows the\nfields of each body at `/api/docs/`.",
        *(f"## {tag}\n\n{_table(['Route', 'Does', 'Parameters'], each)}" for tag, each in sorted(rows.items())),
    )


def _parameters(operation: dict[str, Any]) -> str:
    names = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
    return _code(sorted(names - _ON_EVERY_ROUTE))


def _commands() -> str:
    found = parsers()
    places = {
        "On the server": found.keys() - {*REMOTE, *SHARED, "agent", "completion"},
        "On a host": {"agent"},
        "From anywhere, with `MOORAGE_URL` and `MOORAGE_TOKEN`": {*REMOTE, "completion"},
        "The same way, or else on the server's own files": set(SHARED),
    }
    index = [[place, ", ".join(f"[`{name}`](#{name})" for name in sorted(names))] for place, names in places.items()]
    return _page(
        "Commands",
        "Each is run as `moorage [--env-file FILE] COMMAND`. [The command](../command.md) has examples and the exit "
        "codes.\nDjango's own commands, such as `migrate`, are left out; `moorage help --commands` lists them.",
        _table(["Where it runs", "Commands"], index),
        *(part for name, parser in sorted(found.items()) for part in _describe(name, parser)),
    )


def parsers() -> dict[str, argparse.ArgumentParser]:
    """By the command's name, without the options that Django gives to every command."""
    found = {
        "agent": _parser_made_by(agent.parse, []),
        "completion": _parser_made_by(remote.print_completion, [], []),
    }
    classes = {name: resolve_name(f"portal.commands.{path}") for name, path in REMOTE.items()}
    for name, app in management.get_commands().items():
        # `migrate` is Django's, and so are its options.
        if (app.startswith("portal") and name != "migrate") or name in _DJANGOS_OWN:
            classes[name] = management.load_command_class(app, name)
    for name, command in classes.items():
        found[name] = argparse.ArgumentParser(description=_DJANGOS_OWN.get(name, command.help))
        command.add_arguments(found[name])
    assert set(re.findall(r"^  (\S+)", cli.USAGE, re.MULTILINE)) <= found.keys()
    return found


def _parser_made_by(function: Any, *arguments: Any) -> argparse.ArgumentParser:
    """For a function that builds its parser and uses it at once."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse:
        try:
            function(*arguments)
        except SystemExit:
            return parse.call_args.args[0]
    raise AssertionError(f"{function} parsed no arguments")


def _describe(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    yield f"## {name}"
    yield " ".join(filter(None, [parser.description, parser.epilog]))
    yield from _arguments(parser)
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from _subcommands(name, action)


def _subcommands(name: str, action: "argparse._SubParsersAction[argparse.ArgumentParser]") -> Iterator[str]:
    """Those that differ only in their name share a section."""
    helps = {each.dest: each.help or "" for each in action._choices_actions}
    alike = defaultdict(list)
    for word, parser in action.choices.items():
        about = re.sub(f"^{re.escape(word)}", "KIND", helps[word])
        alike[about, parser.description or "", *_arguments(parser)].append(word)
    for (about, description, *tables), words in alike.items():
        if len(words) == 1:
            yield f"### {name} {words[0]}"
            yield _sentences(f"It reads {helps[words[0]]}", description) + "."
        else:
            yield f"### {name} KIND"
            yield _sentences(f"It reads {about}", description, f"KIND is one of {_code(words)}") + "."
        yield from tables


def _arguments(parser: argparse.ArgumentParser) -> Iterator[str]:
    """A table for the plain arguments, and one for each named group."""
    rows = defaultdict(list)
    for group in parser._action_groups:
        title = "Argument" if group in (parser._positionals, parser._optionals) else f"Argument: {group.title}"
        for action in group._group_actions:
            hidden = isinstance(action, argparse._HelpAction | argparse._SubParsersAction)
            if not hidden and action.help != argparse.SUPPRESS:
                rows[title].append([f"`{_spelling(action)}`", _meaning(action)])
    return (_table([title, "Meaning"], each) for title, each in rows.items())


def _spelling(action: argparse.Action) -> str:
    value = " ".join(action.metavar) if isinstance(action.metavar, tuple) else action.metavar or action.dest.upper()
    value = {"?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}.get(str(action.nargs), value)
    return " ".join(filter(None, [", ".join(action.option_strings), value if action.nargs != 0 else ""]))


def _meaning(action: argparse.Action) -> str:
    # A default that is a path depends on the machine and the user.
    default = "a folder that depends on the user" if isinstance(action.default, Path) else action.default
    text = (action.help or "") % (vars(action) | {"default": default})
    choices = [str(choice) for choice in action.choices or ()]
    return _sentences(
        "" if text == ", ".join(choices) else text,
        f"One of {_code(choices)}" if choices else "",
        "Required" if action.required and action.option_strings else "",
        "May be repeated" if isinstance(action, argparse._AppendAction) else "",
    )


def _sentences(*parts: str) -> str:
    return ". ".join(part.rstrip(".") for part in parts if part)


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


if __name__ == "__main__":
    # These settings use a data folder of their own, so no installation is touched.
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for file, content in pages().items():
        (DOCS / file).write_text(content)
