"""`moorage` that, when the harness asks, kills itself in the middle of a commit which several writes share."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import django

from portal import cli

BEFORE, AFTER = "kill-before-commit", "kill-after-commit"
"""The files that ask for it. Before the commit no write is durable, and after it none has been answered."""
BEFORE_CLAIMS, AFTER_CLAIMS = "kill-before-claims", "kill-after-claims"
"""The same, for Placement's first claims that are stored as one write."""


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


def install_for_claims(folder):
    from portal.http.batches import Batches
    from portal.placement import new_claims
    from scheduler.actions.placement import allocations

    def dying_after(grant, order):
        def granted(*arguments):
            if sum(verdicts := grant(*arguments)) > 1:
                die_if_asked(folder / order)
            return verdicts

        return granted

    async def drain_late(batches, key, serve, drain=Batches._drain):
        if any((folder / name).exists() for name in (BEFORE_CLAIMS, AFTER_CLAIMS)):
            await asyncio.sleep(0.2)  # Others' claims join meanwhile.
        await drain(batches, key, serve)

    Batches._drain = drain_late
    allocations._grant_new = dying_after(allocations._grant_new, BEFORE_CLAIMS)
    new_claims.grant_new = dying_after(new_claims.grant_new, AFTER_CLAIMS)


# A web process that replaces another runs this file under the second name.
if __name__ in ("__main__", "__mp_main__") and sys.argv[1] in ("up", "web"):
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    django.setup()
    install(folder := Path(os.environ["FAULTS_FOLDER"]))
    install_for_claims(folder)
if __name__ == "__main__":
    cli.main()
