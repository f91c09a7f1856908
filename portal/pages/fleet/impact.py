"""The review of a change to aggregates, shown before it is saved."""

from django.template.loader import render_to_string

from portal.pages.kit import badges
from scheduler.actions.accounting.ledger import Write
from scheduler.queries.fleet import impact

LISTED = 6


def review(tx: Write) -> str:
    found = impact.between(tx.before, tx.snapshot)
    changes = found["capacity"]
    context = {
        "impact": found,
        "capacity": [(name, changes[name] > 0, abs(changes[name])) for name in badges.in_order(changes)],
        "mismatches": found["mismatches"][:LISTED],
        "unlisted": max(found["mismatch_count"] - LISTED, 0),
    }
    return render_to_string("fleet/impact.html", context)
