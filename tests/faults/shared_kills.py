"""`moorage` that, when the harness asks, kills itself in the middle of a commit which several writes share."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import django

BEFORE, AFTER = "kill-before-commit", "kill-after-commit"
"""The files that ask for it. Before the commit no write is durable, and after it none has been answered."""


def die_if_asked(order):
    with suppress(FileNotFoundError):
        order.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def install(folder):
    from scheduler.actions.accounting import ledger, shared_commits

    lead, attempt, announce = shared_commits._lead, shared_commits._attempt, ledger.Commit._announce

    def lead_late(own):
        if any((folder / name).exists() for name in (BEFORE, AFTER)):
            time.sleep(0.05)  # Others line up meanwhile.
        lead(own)

    def attempt_counted(waiting, commit):
        attempt(waiting, commit)
        commit.made = getattr(commit, "made", 0) + (waiting.error is None)
        if commit.made > 1:
            die_if_asked(folder / BEFORE)

    def announce_unless_killed(commit):
        if getattr(commit, "made", 0) > 1:
            die_if_asked(folder / AFTER)
        announce(commit)

    shared_commits._lead, shared_commits._attempt = lead_late, attempt_counted
    ledger.Commit._announce = announce_unless_killed


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    from portal import cli

    if sys.argv[1] in ("up", "web"):
        django.setup()
        install(Path(os.environ["FAULTS_FOLDER"]))
    cli.main()
