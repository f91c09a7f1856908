"""`moorage X` and `python manage.py X`."""

import os
import re
import sys

from portal import data_folder, interpreter
from portal.commands import table

USAGE = """\
Usage: moorage [--env-file FILE] COMMAND [options]

  up           Run everything with one command. Try: moorage up --demo
  web          Serve pages, REST, Placement and websockets
  worker       Place requests
  beat         Send the periodic tasks, which workers also do
  agent        Run on a host and carry out its work
  join-token   Print a token with which hosts can enrol
  etcd-bridge  Schedule for tools that talk only to etcd
  token        Print a new API token for a user
  audit        Check the ledger's invariants
  backup       Write everything to one file, while the server runs
  restore      Load a backup, into SQLite or PostgreSQL
  review       Show and settle what is held after a restore or a jump of the clock

From anywhere, with MOORAGE_URL and MOORAGE_TOKEN set:

  get          List requests, hosts or another kind, or show one
  run          Submit a request, and follow it
  why          Say why a request is where it is, or why it waits
  console      Open a terminal on a guest, or print its log
  delete       Delete a request or another object
  completion   Print a script that completes commands in a shell

The same way, or else on the server's own files:

  apply        Make projects, hosts, flavors and more match one YAML file
  import       Load a file, Ironic's nodes, or a live OpenStack cloud
  export       Write hosts, flavors or another kind to a file
  capacity     Count how many more of each flavor fit
  fixes        List what would make a waiting request fit
  losses       Show which losses of a host, rack or zone could be absorbed
  what-if      Compare the fleet with a changed one
  drain        Plan the moves that empty some hosts. Likewise maintain, rebalance and make-room
  plan         Show, apply, pause, resume or cancel such a plan

--env-file reads settings from a file such as /etc/moorage.env.
`moorage changepassword USER` sets a lost password.
`moorage COMMAND --help` gives the options, and `moorage help --commands` lists every command, Django's too."""


def _load_env_file(arguments: list[str]) -> list[str]:
    """Returns the other arguments. A shell would cut an unquoted value at & and expand $, which systemd does not."""
    if not arguments or arguments[0].partition("=")[0] != "--env-file":
        return arguments
    from dotenv import load_dotenv

    words = [*arguments[0].split("=", 1)[1:], *arguments[1:]]
    if not words:
        sys.exit("moorage: --env-file needs the name of a file.")
    try:
        with open(words[0], encoding="utf-8-sig") as file:
            load_dotenv(stream=file, override=True, interpolate=False)
    except (OSError, ValueError) as error:
        sys.exit(f"moorage: Cannot read the settings in {words[0]}: {error}")
    return words[1:]


def main() -> None:
    arguments = _load_env_file(sys.argv[1:])
    if arguments in ([], ["--help"], ["-h"], ["help"]):
        print(USAGE)
        return
    if arguments[0] == "agent":
        # An agent has no database or data folder, so Django stays unloaded.
        from scheduler.agent import cli

        sys.exit(cli.main(arguments[1:]))
    if arguments[0] == "help" and arguments[1] in table.REMOTE:
        arguments = [arguments[1], "--help"]
    if arguments[0] in (*table.REMOTE, "completion") or (arguments[0] in table.SHARED and table.names_a_server()):
        from portal.commands import main as remote

        if arguments[0] == "completion":
            sys.exit(remote.print_completion(arguments[1:], re.findall(r"^  (\S+)", USAGE, re.MULTILINE)))
        sys.exit(remote.run(arguments[0], arguments[1:]))
    if arguments[0] == "up" and "--demo" in arguments:
        data_folder.switch_to_demo()
    interpreter.tune()
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    from django.core.exceptions import ImproperlyConfigured

    try:
        import portal.settings  # noqa: F401
    except ImproperlyConfigured as problem:
        sys.exit(f"moorage: {problem}")
    if arguments == ["beat"]:
        from portal import beat

        beat.run()
        return
    from django.core.management import execute_from_command_line

    execute_from_command_line(["moorage", *arguments])
