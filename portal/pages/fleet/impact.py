"""What a change does to the rest of the fleet, shown before it is saved."""

from django.template.loader import render_to_string

from portal.pages.kit import badges
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import previews
from scheduler.queries.fleet import impact

LISTED = 6


def review(tx: Write) -> str:
    return _html(previews.impact_of(tx))


def warning(tx: Write) -> str:
    """Empty for a change that does no harm, which is then saved at once."""
    found = previews.impact_of(tx)
    return _html(found) if impact.needs_a_look(found) else ""


def _html(found: impact.Impact) -> str:
    changes, leases = found["capacity"], sorted(found["leases"], key=lambda each: each["outcome"] != "degraded")
    context = {
        "impact": found,
        "capacity": [(name, changes[name] > 0, abs(changes[name])) for name in badges.in_order(changes)],
        "mismatches": found["mismatches"][:LISTED],
        "unlisted": max(found["mismatch_count"] - LISTED, 0),
        "leases": leases[:LISTED],
        "unlisted_leases": max(len(leases) - LISTED, 0),
    }
    return render_to_string("fleet/impact.html", context)
