"""What an import would do to the rest of the fleet, in lines for a terminal."""

from collections.abc import Iterator

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import previews


def warnings(tx: Write) -> Iterator[str]:
    tx.settle()
    found = previews.impact_of(tx)
    if found["over_capacity"]:
        yield f"Over capacity afterwards: {', '.join(found['over_capacity'])}."
    if found["broken_groups"]:
        yield f"Groups whose rule would not hold: {', '.join(found['broken_groups'])}."
    for each in found["mismatches"]:
        yield f"Request {each['name']} ({each['project']}) would not match {each['host']}: {each['reason']}."
    for conflict in found["conflicts"]:
        values, hosts = " and ".join(conflict["values"]), ", ".join(conflict["hosts"])
        yield f"Aggregates would disagree on {conflict['key']} ({values}) for {hosts}."
    for lease in found["leases"]:
        yield f"Lease {lease['name']} ({lease['project']}) would be {lease['outcome']}. {lease['reason'] or ''}".strip()
    for kept in found["kept_for_missing"]:
        yield f"Aggregate {kept['aggregate']} would be kept for a missing {kept['noun']}: {', '.join(kept['missing'])}."
