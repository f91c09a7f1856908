"""The options of selects that several pages share."""

from django.db.models import QuerySet

from scheduler.actors import Actor
from scheduler.db.names import Natural, natural_key
from scheduler.queries.accounting import projects
from scheduler.queries.catalog import flavors
from scheduler.queries.fleet import hosts

Options = list[tuple[str, str]]


def names(rows: QuerySet) -> Options:
    return [(name, name) for name in sorted(rows.values_list("name", flat=True), key=natural_key)]


def zones(actor: Actor) -> Options:
    return [(zone, zone) for zone in sorted(hosts.zones(actor), key=natural_key)]


def flavor_names(actor: Actor) -> Options:
    return names(flavors.visible(actor))


def project_names(actor: Actor) -> Options:
    return names(projects.visible(actor))


def writable_projects(actor: Actor) -> Options:
    """The actor's own first, so that the likeliest is the default."""
    rows = projects.visible(actor).order_by(Natural("name")).values_list("id", "name")
    writable = sorted((row for row in rows if actor.may_write_in(row[0])), key=lambda row: row[0] not in actor.projects)
    return [(name, name) for _, name in writable]
