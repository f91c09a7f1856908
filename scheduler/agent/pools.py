"""A host's part in pools: proving that it has them mounted, removing deleted disks, and its guests' volumes."""

import time
from collections.abc import Callable
from functools import partial
from uuid import UUID

from scheduler.agent.client import Client, shorten
from scheduler.agent.drivers.base import BadGuest, Driver, DriverError, GuestState, Undecided
from scheduler.agent.drivers.storage import Storage, StorageDriver
from scheduler.agent.protocol import (
    Assignment,
    DiskProblem,
    PoolReport,
    PoolWork,
    Removal,
    Volume,
    VolumesReport,
    Work,
)
from scheduler.agent.state import Record, RecordStore

RETRY_SECONDS = 15


class Pools:
    def __init__(self, drivers: list[Driver], records: RecordStore[Record]) -> None:
        self._storage = next((each.storage for each in drivers if isinstance(each, StorageDriver)), None)
        self._records = records
        self._work: list[PoolWork] = []
        self._tried: dict[UUID, tuple[list[Volume], float]] = {}
        """By guest. An order that fails waits here, so that the guest's other steps and its console go on."""

    @property
    def storage(self) -> Storage:
        if self._storage is None:
            raise DriverError("This host's agent has no driver that can use pools.")
        return self._storage

    def steps(self, work: Work, client: Client) -> dict[UUID, Callable[[], None]]:
        """By pool, for those that have something to tell or to do."""
        self._work, now = work.pools if self._storage else [], time.monotonic()
        for guest, (_, until) in self._tried.copy().items():
            if until <= now:
                self._tried.pop(guest, None)
        due = (each for each in self._work if each.removals or each.wants_listing or self._has_changed(each))
        return {each.pool.id: partial(self._tend, each, client) for each in due}

    @property
    def are_in_use(self) -> bool:
        return bool(self._work or self._tried)

    def have_news(self) -> bool:
        is_due = any(until <= time.monotonic() for _, until in self._tried.copy().values())
        return is_due or any(map(self._has_changed, self._work))

    def _has_changed(self, work: PoolWork) -> bool:
        mount = self.storage.look(work.pool, work.may_mark)
        return mount != work.reported or not (mount.problem or work.pool.directory)

    def _tend(self, work: PoolWork, client: Client) -> None:
        mount = self.storage.look(work.pool, work.may_mark)
        report = PoolReport(mount=mount, removed=[], problems={})
        if mount == work.reported and not mount.problem:
            for removal in work.removals:
                if problem := _attempt(partial(self.storage.remove, work.pool, removal)):
                    report.problems[removal.id] = problem
                else:
                    report.removed.append(removal.id)
            if work.wants_listing:
                report.listing = self.storage.listing(work.pool)
        client.report_pool(work.pool.id, report)
        for problem in report.problems.values():
            raise Undecided(f"A deleted disk stays in pool {work.pool.name} for now. {problem.reason}")

    def require_mounted(self, assignment: Assignment) -> None:
        if assignment.pooled_disks:
            self.storage.require_pools(assignment)

    def remove_root(self, assignment: Assignment) -> None:
        """Only on the order to delete the request. A guest that merely leaves this host keeps its disk."""
        if disk := assignment.root_disk:
            self.storage.remove(disk.pool, Removal(id=disk.id, root_of=disk.id))

    def end_build(self, assignment: Assignment, *, failed: bool) -> None:
        if self._storage and assignment.id in self._storage.new_roots:
            self._storage.new_roots.discard(assignment.id)
            if failed:
                _attempt(partial(self.remove_root, assignment))

    def volumes_step(
        self, assignment: Assignment, seen: GuestState | None, client: Client
    ) -> Callable[[], None] | None:
        """The guest may also have other volumes than the ledger says, after a restore. Those are told, not touched."""
        record, volumes = self._records.get(assignment.id), assignment.volumes
        has = set(record.volumes if record else ())
        is_expected = {each.id for each in volumes if each.status == "ATTACHED"} <= has <= {each.id for each in volumes}
        is_ordered = any(each.is_ordered and (seen or each.status == "DETACHING") for each in volumes)
        if not (assignment.may_change_volumes and (is_ordered or (seen and not is_expected))):
            self._tried.pop(assignment.id, None)
            return None
        if self._tried.get(assignment.id, (None,))[0] == volumes:
            return None
        return partial(self._match_volumes if seen else self._let_go, assignment, client)

    def _match_volumes(self, assignment: Assignment, client: Client) -> None:
        guest, problems = assignment.id, {}
        for volume in (each for each in assignment.volumes if each.is_ordered):
            change = self.storage.detach if volume.status == "DETACHING" else self.storage.attach
            if problem := _attempt(partial(change, guest, volume)):
                problems[volume.id] = problem
        has = self.storage.volumes(guest)
        if record := self._records.get(guest):
            self._records.put(guest, record.model_copy(update={"volumes": sorted(has)}))
        whole = {each.id: each.size_gb for each in assignment.volumes if not (each.held or each.id in problems)}
        attached = {volume: whole.get(volume, 0) for volume in has}
        client.report_volumes(guest, VolumesReport(attempt=assignment.attempt, attached=attached, problems=problems))
        self._tried[guest] = assignment.volumes, time.monotonic() + RETRY_SECONDS

    def _let_go(self, assignment: Assignment, client: Client) -> None:
        """The guest is gone. Its other volumes stay its own, for a rebuild."""
        kept = (each for each in assignment.volumes if each.status in ("ATTACHED", "GROWING") or each.held)
        attached = {each.id: each.size_gb * (each.status == "ATTACHED") for each in kept if each.made}
        client.report_volumes(assignment.id, VolumesReport(attempt=assignment.attempt, attached=attached))


def _attempt(work: Callable[[], None]) -> DiskProblem | None:
    try:
        work()
    except (DriverError, OSError) as error:
        return DiskProblem(reason=shorten(str(error)), for_tenant=isinstance(error, BadGuest))
    return None
