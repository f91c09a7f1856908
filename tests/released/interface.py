"""Prints a line for each thing that a program can rely on, in the source tree given as the argument.

It runs on the released tree and on today's, so it imports only names that both have.
"""

import argparse
import importlib
import inspect
import os
import re
import sys
from functools import reduce
from pathlib import Path
from unittest import mock

import django
from django.conf import settings
from django.core import management
from django.template import engines
from django.template.loader import get_template
from django.test import Client
from django.urls import get_resolver

# What the released docs/architecture.md and docs/portal.md tell a programmer to call, beside the kit's `__all__`.
DOCUMENTED = {
    "portal.pages.kit": [
        *(f"marks.{name}" for name in ("button", "link", "links", "icon", "usage", "state", "when", "size")),
        *(f"marks.{name}" for name in ("amount", "labels", "counted")),
        *(f"PageForm.{name}" for name in ("adapt", "values", "side_by_side", "advanced", "only_when")),
    ],
    "portal.pages.navigation": ["ENTRIES"],
    "portal.pages.search": ["NOUNS"],
    "scheduler.actions.ledger": ["write", "Write"],
    "scheduler.actors": ["Actor"],
    "scheduler.errors": ["Refusal"],
    "scheduler.engine.columns": ["metadata_values"],
    "scheduler.engine.demand": ["Demand"],
    "scheduler.engine.rules.registry": ["fixed_rule", "live_rule", "Check"],
    "scheduler.engine.snapshot": ["Snapshot.free"],
    "scheduler.engine.topology": ["Topology.flags"],
}
TEMPLATES = ["base.html", "document.html", "kit/list.html"]


def settings_read():
    """Also loads them, so it comes first."""
    with mock.patch.object(
        type(os.environ), "__getitem__", autospec=True, side_effect=os.environ.__class__.__getitem__
    ) as read:
        django.setup()
    return (f"setting {call.args[1]}" for call in read.call_args_list if call.args[1].startswith("MOORAGE_"))


def routes(patterns=None, prefix=""):
    for each in patterns or get_resolver().url_patterns:
        path = prefix + re.sub(r"\(\?P<\w+>[^)]*\)|<[^>]*>", "{}", str(each.pattern)).strip("^$")
        yield from routes(each.url_patterns, path) if hasattr(each, "url_patterns") else [f"route /{path}"]


def sockets():
    from portal.live.routing import routes

    return (f"socket /{route.pattern}" for route in routes)


def placement():
    from portal.placement import routes, versions

    yield from (f"placement {method} {path}" for path, methods in routes.ROUTES.items() for method in methods)
    yield from (f"placement 1.{minor} adds {change}" for change, minor in versions.SINCE.items())


def rest():
    document = Client().get("/api/v1/schema/", headers={"Host": "localhost"}).json()

    def fields(schema, where, sent, inside=()):
        """What is sent must stay optional and keep its types. What comes back must stay present."""
        if name := schema.get("$ref", "").rpartition("/")[2]:
            if name not in inside:
                yield from fields(document["components"]["schemas"][name], where, sent, (*inside, name))
            return
        if "type" in schema and (sent or schema["type"] != "null"):
            yield f"{where} can be {schema['type']}"
        if sent:
            yield from (f"{where} can be {value!r}" for value in schema.get("enum", ()))
        for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
            yield from fields(choice, where, sent, inside)
        for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(schema.get(key), dict):
                yield from fields(schema[key], where + mark, sent, inside)
        for name, field in schema.get("properties", {}).items():
            yield f"{where}.{name}"
            if sent != (name in schema.get("required", ())):
                yield f"{where}.{name} is {'optional' if sent else 'always there'}"
            yield from fields(field, f"{where}.{name}", sent, inside)

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (call := f"{method.upper()} {path}")
            for parameter in operation.get("parameters", ()):
                yield f"{call} takes {parameter['name']} in the {parameter['in']}"
            for kind, body in operation.get("requestBody", {}).get("content", {}).items():
                yield from fields(body.get("schema", {}), f"{call} takes {kind} body", sent=True)
            for status, reply in operation["responses"].items():
                yield f"{call} gives {status}"
                for kind, body in reply.get("content", {}).items():
                    yield from fields(body.get("schema", {}), f"{call} gives {status} {kind} body", sent=False)


def flags(command, parser):
    yield f"command {command}"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from flags(f"{command} {name}", inner)
        for flag in action.option_strings or [f"argument {parser._get_positional_actions().index(action)}"]:
            yield f"command {command} {flag}"
            yield from (f"command {command} {flag} {choice}" for choice in action.choices or ())
            if not action.required:
                yield f"command {command} {flag} is optional"


def commands():
    from scheduler.agent import cli

    for name, app in management.get_commands().items():
        if app.startswith(("portal", "scheduler")) or name == "changepassword":
            yield from flags(name, management.load_command_class(app, name).create_parser("moorage", name))
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse:
        try:
            cli.main([])
        except SystemExit:
            yield from flags("agent", parse.call_args.args[0])


def tasks():
    from portal.celery import app

    app.loader.import_default_modules()
    return (f"task {name}" for name in app.tasks)


def python_names():
    from portal.pages import kit

    for module, names in DOCUMENTED.items():
        for name in [*names, *(kit.__all__ if module == kit.__name__ else ())]:
            try:
                found = reduce(getattr, name.split("."), importlib.import_module(module))
            except (ImportError, AttributeError):
                continue
            yield f"python {module}.{name}"
            # A `Write` is handed to the caller, who never makes one.
            if callable(found) and name not in ("Write", "PageRequest"):
                yield from (f"python {module}.{name}({each}=)" for each in inspect.signature(found).parameters)


def templates():
    library = engines["django"].engine.template_libraries["kit"]
    yield from (f"template tag {name}" for name in library.tags)
    yield from (f"template filter {name}" for name in library.filters)
    for name in TEMPLATES:
        yield f"template {name}"
        blocks = re.findall(r"{% block (\w+)", get_template(name).template.source)
        yield from (f"template {name} block {block}" for block in blocks)


if __name__ == "__main__":
    sys.path[0] = sys.argv[1]
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    for part in (settings_read, routes, sockets, placement, rest, commands, tasks, python_names, templates):
        print(*part(), sep="\n")
    assert settings.PACKAGE_DIR.parent == Path(sys.argv[1]).resolve()
