"""Copies an OpenStack cloud into the ledger, with each server on the host where it runs. It can be repeated."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from scheduler.actions.accounting import claims, projects, quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import unknown_guests
from scheduler.actions.imports import manifests
from scheduler.actions.imports.imports import MAX_CHANGES_SHOWN, ImportSummary, RowChange
from scheduler.actions.imports.steps import Difference
from scheduler.actions.scheduling import decisions
from scheduler.actions.workloads import requests, statuses
from scheduler.actions.workloads.admission import Admission, NewRequest
from scheduler.cloud_contents import Cloud, Server
from scheduler.engine.records import Allocation
from scheduler.errors import Conflict, Refusal
from scheduler.files import ParsedFile
from scheduler.files.notes import Notes
from scheduler.inputs import parse
from scheduler.models import Consumer, Flavor, Project, Provider, Request, Status
from scheduler.queries import lookup
from scheduler.queries.moves import movability
from scheduler.queries.workloads import demands

SOURCE = "imported_from"
"""Among a request's compute labels."""
_SIZED = ("VCPU", "MEMORY_MB", "DISK_GB")
_LABELS = ("name", "metadata", "tags", "description", "locked")


def copy(
    tx: Write, cloud: Cloud, files: Sequence[ParsedFile], *, prune: bool = False, seal: str | None = None
) -> manifests.Applied:
    """`files` is the cloud's manifest, read. With `prune`, servers that it no longer has are deleted here."""
    results = manifests.store(tx, files, exact=False)
    return manifests.sealed([*results, _Servers(tx, cloud).copy(prune)], seal)


class _Servers:
    def __init__(self, tx: Write, cloud: Cloud) -> None:
        self.tx, self.cloud, self.notes = tx, cloud, Notes()
        self.admission = Admission(tx.actor, tx.snapshot, tx.now, as_found=True)
        ids, names = [server.id for server in cloud.servers], {server.host for server in cloud.servers}
        if len(set(ids)) < len(ids):
            raise Conflict("The cloud listed a server twice. Run the import again.", field="servers")
        hosts = lookup.resolve_all(Provider.objects.filter(is_host=True), names, "host", "servers")
        self.hosts = {host.name: host for host in hosts}
        self.stored = Request.objects.select_related(*demands.RELATED, "host", "group").in_bulk(ids)
        self.copied_claims = movability.allocations(Consumer.objects.filter(kind=Consumer.Kind.EXTERNAL).in_bulk(ids))
        self.flavors = {flavor.name: flavor for flavor in Flavor.objects.all()}
        self.changes: list[RowChange] = []

    def copy(self, prune: bool) -> ImportSummary:
        self._follow_deletions(prune)
        planned = [each for row, server in enumerate(self.cloud.servers, 1) if (each := self._plan(row, server))]
        with _quotas_lifted(self.tx, {request.project_id for _, request, _ in planned}):
            self._store(planned)
        counts = Counter(change["action"] for change in self.changes)
        return ImportSummary(
            kind="servers",
            format="OpenStack",
            time=self.tx.now,
            rows=len(self.cloud.servers),
            created=counts["created"],
            updated=counts["updated"],
            unchanged=len(self.cloud.servers) - len(planned),
            notes=[*self.cloud.notes, *self.notes.sentences()],
            changes=self.changes[:MAX_CHANGES_SHOWN],
        )

    def _is_the_clouds(self, request: Request) -> bool:
        """Until Moorage has begun to act on it."""
        is_unmanaged = request.host is not None and request.host.state == Provider.State.UNMANAGED
        is_at_rest = not request.move_id and request.status != Status.REQUESTED_DELETE
        return request.compute_labels.get(SOURCE) == self.cloud.source and is_unmanaged and is_at_rest

    def _follow_deletions(self, prune: bool) -> None:
        there = {*(server.id for server in self.cloud.servers), *self.cloud.left_out}
        imported = Request.objects.filter(**{f"compute_labels__{SOURCE}": self.cloud.source}).exclude(host=None)
        rows = imported.select_related(*demands.RELATED, "host").order_by("sequence")
        gone = [request for request in rows if request.id not in there and self._is_the_clouds(request)]
        for request in gone:
            if prune:
                deletion = Difference(column="status", before=str(request.status), after=str(Status.DELETED))
                self.changes.append(RowChange(row=0, name=request.name, action="updated", differences=[deletion]))
            else:
                self.notes.add(
                    "These servers are gone from the cloud, and keep their room until you add --prune", request.name
                )
        if prune:
            requests.delete_all(
                self.tx, gone, force=True, reason="It is gone from the cloud that it was imported from."
            )

    def _plan(self, row: int, server: Server) -> tuple[Server, Request, Allocation] | None:
        stored, host = self.stored.get(server.id), self.hosts[server.host]
        if stored and not self._is_the_clouds(stored):
            self.notes.add(
                "These servers were left as they are here, where they were deleted, moved or taken over", server.name
            )
            return None
        if host.state != Provider.State.UNMANAGED:
            self.notes.add("These servers were left out, since their hosts have agents. Adopt them there", server.name)
            return None
        wanted, allocation = self._sized(server, host)
        wanted.host = host
        before, after = _compared(stored, str(stored.status)) if stored else {}, _compared(wanted, server.status)
        if before == after:
            return None
        differences = [
            Difference(column=name, before=before.get(name), after=value)
            for name, value in after.items()
            if (before.get(name) or None) != (value or None)
        ]
        action = "updated" if stored else "created"
        self.changes.append(RowChange(row=row, name=server.name, action=action, differences=differences))
        if not stored:
            return server, wanted, allocation
        self.tx.audit("request", stored, before, after, "imported")
        stored.copy_size_from(wanted)
        for name in (*_LABELS, "group", "host"):
            setattr(stored, name, getattr(wanted, name))
        return server, stored, allocation

    def _sized(self, server: Server, host: Provider) -> tuple[Request, Allocation]:
        """With as much of its flavor as the host can be charged for."""
        held = self.copied_claims.get(server.id)
        amounts = dict(sum(map(Counter, held.values()), Counter[str]())) if held else server.resources
        reachable = unknown_guests.allocation(self.tx, host.id, amounts)
        plain = {name: amount for each in reachable.values() for name, amount in each.items()}
        # The flavor of that name may have been replaced since, and a server that boots from a volume has less disk.
        flavor = self.flavors.get(server.flavor or "")
        is_as_flavor = flavor and all(flavor.resources.get(name, 0) == server.resources.get(name, 0) for name in _SIZED)
        as_flavor = [{"flavor": server.flavor}] if is_as_flavor else []
        sizes: list[dict[str, Any]] = [*as_flavor, {"resources": server.resources, "extra_specs": server.extra_specs}]
        for size in sizes:
            try:
                request = self._admitted(server, size | {"image": server.image})
            except Refusal:
                continue
            allocation = held or unknown_guests.allocation(self.tx, host.id, request.resources)
            if sum(map(Counter, allocation.values()), Counter[str]()) == Counter(request.resources):
                return request, allocation
        self.notes.add(
            "These servers claim only the amounts that their hosts have, with no flavor or specs", server.name
        )
        try:
            return self._admitted(server, {"resources": plain}), held or reachable
        except Refusal as refusal:
            raise refusal.within(f"Server {server.name}") from None

    def _admitted(self, server: Server, size: dict[str, Any]) -> Request:
        given = server.model_dump(include={*_LABELS, "project", "group"})
        request = self.admission.new(parse(NewRequest, given | size))
        request.id, request.adopted, request.compute_labels = server.id, True, {SOURCE: self.cloud.source}
        request.created_at = server.created_at or self.tx.now
        return request

    def _store(self, planned: list[tuple[Server, Request, Allocation]]) -> None:
        tx, holdings = self.tx, []
        claims.replace(tx, release=[server.id for server, _, _ in planned])
        new = [request for _, request, _ in planned if request._state.adding]
        known = [request for _, request, _ in planned if not request._state.adding]
        for server, request, allocation in planned:
            request.scheduled_at = request.scheduled_at or tx.now
            consumer = decisions.consumer_for(request)
            consumer.busy = False
            holdings.append(claims.Holding(consumer, allocation, request.ends_at, of=request))
            if request._state.adding:
                request.status = Status(server.status)
            else:
                statuses.change(tx, request, Status(server.status))
        requests.require_free_names([*known, *new])
        statuses.store(tx, known)
        requests.enqueue(tx, new, as_found=True)
        unknown_guests.hold_as_fact(tx, holdings)


def _compared(request: Request, status: str) -> dict[str, Any]:
    related = {name: row.name if (row := getattr(request, name)) else None for name in ("host", "group", "image")}
    size = {"flavor": request.flavor_name, "resources": request.resources}
    return {name: getattr(request, name) for name in _LABELS} | related | size | {"status": status}


@contextmanager
def _quotas_lifted(tx: Write, project_ids: set[UUID]) -> Iterator[None]:
    """The servers run whatever the quota says. A project may end above it, as when a quota is lowered."""
    quotas.check(tx)
    limited = {row.id: row.quota for row in Project.objects.in_bulk(project_ids).values() if row.quota}
    for project_id in limited:
        projects.update(tx, Project.objects.get(id=project_id), projects.ProjectChange(quota=None))
    yield
    quotas.check(tx)
    for project_id, quota in limited.items():
        projects.update(tx, Project.objects.get(id=project_id), projects.ProjectChange(quota=quota))
