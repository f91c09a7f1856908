"""`moorage import placement` and `moorage import openstack`. The command reads the service, and only with GET."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from rich.progress import Progress

from portal.commands import changes
from portal.commands.backend import Backend
from portal.commands.base import Failure, Options
from portal.commands.output import Output
from portal.placement.remote import Remote, Step
from scheduler.errors import Refusal
from scheduler.placement_contents import Contents, Usage

MOST_LISTED = 50


def add_parsers(kinds: Any) -> None:
    parser = kinds.add_parser(
        "placement",
        help="everything in a live OpenStack Placement service",
        description="The token comes from OS_TOKEN, and a private CA's certificate from the file named by OS_CACERT.",
    )
    parser.add_argument("url", metavar="URL", help="the service's endpoint, such as https://cloud.example:8778")
    parser.add_argument("--prune", action="store_true", help="remove outside consumers that the service no longer has")
    parser = kinds.add_parser("openstack", help="a live cloud's hosts, catalog, projects and servers")
    parser.add_argument("--cloud", metavar="NAME", help="an admin's entry in clouds.yaml; default: the OS_ variables")
    parser.add_argument("--prune", action="store_true", help="delete imported servers that the cloud no longer has")
    leaving = {"action": "append", "default": [], "metavar": "NAME"}
    parser.add_argument("--without", help="leave out the flavor, image or aggregate of this name", **leaving)
    parser.add_argument("--json", action="store_true", help="print the result as REST gives it")


def _steps(bar: Progress) -> Step:
    return lambda label, total: partial(bar.advance, bar.add_task(label, total=total))


def _openstack(backend: Backend, output: Output, options: Options) -> None:
    # Imported late: openstacksdk takes half a second to load.
    from portal.openstack.moving_in import cloud_reader

    with output.counting() as bar, changes.all_or_nothing():
        cloud = cloud_reader.read(options["cloud"], options["without"], _steps(bar)).model_dump_json().encode()
    changes.preview_and_store(output, options, partial(backend.import_cloud, cloud, options["prune"]))


def _placement(backend: Backend, output: Output, options: Options) -> None:
    if not (token := os.environ.get("OS_TOKEN", "").strip()):
        raise Failure("Set OS_TOKEN to an admin's token for that service: openstack token issue -f value -c id")
    bar = output.counting()
    with bar, closing(Remote(options["url"], token, _steps(bar), os.environ.get("OS_CACERT") or None)) as remote:
        with changes.all_or_nothing():
            source = remote.contents()
            outcome = backend.import_placement(remote.replies, options["prune"], options["dry_run"])
        try:
            theirs = remote.usage(list(source.generations))
        except Refusal as refusal:
            done = "The dry run passed" if options["dry_run"] else "The copy is stored"
            raise Failure(f"{done}, but usage could not be compared. {refusal.message}") from None
    output.write(f"Providers: {_counts(outcome['providers'])}. Consumers: {_counts(outcome['consumers'])}.")
    if options["dry_run"]:
        output.write(changes.DRY_RUN)
    for name in outcome["irregular"][:MOST_LISTED]:
        output.say(f"Note: {name} has claims past its capacity or outside its units. They are copied as they are.")
    _compare(output, source, {(provider, name): amount for provider, name, amount in outcome["usage"]}, theirs)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in sorted(counts.items()) if count) or "none"


def _compare(output: Output, source: Contents, ours: Usage, theirs: Usage) -> None:
    names = {each.id: each.name for each in source.providers}
    differences = sorted(
        f"{names[key[0]]} {key[1]}: {theirs.get(key, 0):,} there, {ours.get(key, 0):,} here"
        for key in ours.keys() | theirs.keys()
        if key[0] in names and ours.get(key, 0) != theirs.get(key, 0)
    )
    if differences:
        advice = "If the service changed meanwhile, stop its writers and import again with --prune."
        heading = f"Usage differs on {len(differences):,} of {len(theirs):,} inventories."
        raise Failure("\n".join([heading, *differences[:MOST_LISTED], advice]))
    output.write(f"Usage matches on all {len(theirs):,} inventories.")


BY_KIND: dict[str, Callable[[Backend, Output, Options], None]] = {"placement": _placement, "openstack": _openstack}
