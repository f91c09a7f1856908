from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path
from django.utils.html import format_html

from portal.pages.kit import (
    Column,
    Done,
    Editor,
    Listing,
    PageForm,
    PageRequest,
    Suggest,
    admins,
    badges,
    described,
    fleet_viewers,
    form_view,
    list_view,
    name_column,
    page,
    url,
)
from portal.pages.kit.forms import Values
from portal.pages.storage import volumes as volume_pages
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.storage import pools as actions
from scheduler.engine.records import DISK
from scheduler.queries.imports import exports
from scheduler.queries.storage import pools, volumes

LIVE = "pool/ provider/ volume/ host/ request/"
SHOWN = 20
_RECHECKING = (
    "Do this once the right directory is mounted on its hosts, such as after its files have moved to another server. "
    "The first host to report then decides which directory is the pool. No file is changed."
)


class PoolForm(PageForm):
    side_by_side = ("name", "capacity_gb", "aggregate", "path")

    name = forms.CharField()
    capacity_gb = forms.IntegerField(label="Capacity in GB", help_text="No more than the file system can hold.")
    aggregate = forms.CharField(widget=Suggest("aggregate"), help_text="The hosts that have it mounted.")
    path = forms.CharField(required=False, help_text="The same on each host, such as /mnt/pool. Mount it there first.")


editor = Editor(
    "pool",
    pools,
    actions,
    PoolForm,
    actions.NewPool,
    actions.PoolChange,
    deleting="Its directory stays as it is. A pool that has volumes or root disks cannot be deleted.",
)


def _hosts(pool: pools.PoolView) -> str:
    lacking = pool["hosts_not_ready"]
    warning = format_html(', <span class="ink tone-amber">{} not</span>', badges.number(lacking)) if lacking else ""
    return format_html("{} ready{}", badges.number(pool["hosts_ready"] or 0), warning)


LISTING = Listing(
    "pool",
    pools,
    columns=[
        name_column("pool"),
        Column("Claimed", lambda pool: badges.usage(pool["used_gb"], pool["capacity_gb"], DISK)),
        Column("Aggregate", lambda pool: badges.link(pool["aggregate"], "aggregate")),
        Column("Path", "path"),
        Column("Hosts", _hosts, css="nowrap"),
    ],
    bulk=[editor.bulk_delete()],
    empty="A pool is a directory that the hosts of an aggregate have all mounted. It holds volumes and root disks.",
    live=LIVE,
    export=lambda actor, rows: exports.table("pools", actor, rows),
)


@page(fleet_viewers)
def pool_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor, importable=True))


@page(fleet_viewers)
def pool_detail(request: PageRequest, id: UUID) -> HttpResponse:
    actor = request.actor
    row, pool = described(pools, actor, id)
    mounts, rooted = pools.mounts(actor, row), pools.users(id).filter(root_pool=row).order_by("name")
    context = {
        "title": row.name,
        "live": LIVE,
        "pool": pool,
        "problems": [each for each in mounts if each["problem"] or each["state"] == "down"][:SHOWN],
        "ready": [each["host"] for each in mounts if each["state"] == "proved"],
        "without_agent": [each["host"] for each in mounts if each["state"] == "no_agent"],
        "rooted": rooted.values("id", "name")[:SHOWN],
        "rooted_count": rooted.count(),
        "writable": admins(actor),
    }
    rows = volumes.visible(actor).filter(pool=row)
    return list_view(request, volume_pages.IN_POOL, rows=rows, template="storage/pool.html", context=context)


@page(admins)
def recheck(request: PageRequest, id: UUID) -> HttpResponse:
    name = pools.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        actions.recheck(tx, pools.find(tx.actor, str(id)))
        return Done(f"Asked the hosts of {name} to look again.")

    title, back = f"Recheck pool {name}?", url("pool", id)
    return form_view(request, title=title, question=_RECHECKING, submit="Recheck", save=save, back=back)


routes = [*editor.routes(pool_list, pool_detail), path("pools/<uuid:id>/recheck/", recheck, name="pool-recheck")]
