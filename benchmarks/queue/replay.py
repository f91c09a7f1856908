"""Plays a log in simulated time through the engine's queue. The machine is one simulated host with a VCPU per node."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from benchmarks.queue.workload import Job, Log
from scheduler.engine import specs
from scheduler.engine.decide import add_terms
from scheduler.engine.demand import Demand
from scheduler.engine.queue import fair_share, starts
from scheduler.engine.queue.dispatch import Dispatcher
from scheduler.engine.queue.fair_share import Account, Shares
from scheduler.engine.queue.order import Entry, Policy, Queue
from scheduler.engine.queue.units import Unit
from scheduler.engine.records import SECOND, Delta, Inventory, Provider
from scheduler.engine.snapshot import Snapshot

HOST = "machine"
# The engine takes moment 0 for the present, and "never served" for long ago.
EPOCH_SECONDS = 10**9


def moment(seconds: float) -> int:
    return EPOCH_SECONDS * SECOND + round(seconds * SECOND)


class NobodyPreemptible:
    def below(self, priority):
        return []


@dataclass
class Result:
    starts: dict[int, float] = field(default_factory=dict)
    expected: dict[int, float | None] = field(default_factory=dict)
    """For a sample of the jobs that had to wait, what they were told when they were submitted."""


class Replay:
    def __init__(self, log: Log, policy: Policy, forecast_every: int = 0):
        self.log, self.policy, self.forecast_every, self.result = log, policy, forecast_every, Result()
        self.snapshot, self.capacity = Snapshot(), {"VCPU": log.nodes}
        self.snapshot.apply(Delta(providers={HOST: Provider(HOST, HOST, HOST, None, {"VCPU": Inventory(log.nodes)})}))
        self.sizes = {nodes: specs.parse({"VCPU": nodes}, {}) for nodes in {job.nodes for job in log.jobs}}
        self.accounts, self.counted_to = defaultdict(Account), {}
        self.waiting: dict[int, Job] = {}
        self.running: list[tuple[int, int, Demand]] = []
        self.time, self.parked = 0, 0

    @property
    def now(self):
        return moment(self.time)

    def run(self) -> Result:
        jobs, submitted = self.log.jobs, 0
        while submitted < len(jobs) or self.running:
            upcoming = [each.submit for each in jobs[submitted : submitted + 1]] + [end for end, *_ in self.running[:1]]
            self.time, first_new = min(upcoming), submitted
            while self.running and self.running[0][0] <= self.time:
                self._end(*heapq.heappop(self.running)[1:])
            while submitted < len(jobs) and jobs[submitted].submit <= self.time:
                self.waiting[submitted] = jobs[submitted]
                submitted += 1
            self._pass()
            self._forecast([index for index in range(first_new, submitted) if index in self.waiting])
        return self.result

    def _account(self, user: str) -> Account:
        account = self.accounts[user]
        account.recent = fair_share.decayed(account.recent, account.held, self.time - self.counted_to.get(user, 0))
        self.counted_to[user] = self.time
        return account

    def _queue(self) -> Queue:
        users = dict.fromkeys(job.user for job in self.waiting.values())
        queue = Queue(Shares({user: self._account(user) for user in users}, self.capacity), self.policy, self.now)
        for index, job in self.waiting.items():
            hold = self.snapshot.calendar.holds.get(str(index))
            since, runtime = moment(job.submit), job.limit and job.limit * SECOND
            queue.push(Entry(index, job.user, since, runtime=runtime, held_since=hold and hold.hold.since), job)
        return queue

    def _unit(self, entry: Entry, job: Job) -> Unit:
        demand = Demand(self.sizes[job.nodes], until=entry.runtime and self.now + entry.runtime)
        return Unit(str(entry.sequence), entry, [demand], [str(job.number)])

    def _pass(self):
        if not self.waiting:
            return
        queue, blocked = self._queue(), set()
        dispatcher = Dispatcher(self.snapshot, self.policy, self.now, NobodyPreemptible())
        for entry, place, job in queue:
            # As in the worker, one refusal speaks for a project's equal requests.
            if (shape := (job.user, job.nodes, job.limit)) in blocked and entry.held_since is None:
                continue
            unit = self._unit(entry, job)
            if dispatcher.offer(unit, place).decisions[0].host:
                queue.note_placed(entry, unit.totals())
                del self.waiting[entry.sequence]
                self.result.starts[job.number] = self.time
                heapq.heappush(self.running, (self.time + job.run, entry.sequence, unit.demands[0]))
            elif unit.id not in self.snapshot.calendar.holds:
                blocked.add(shape)

    def _end(self, index: int, demand: Demand):
        job, delta = self.log.jobs[index], Delta()
        allocation = {HOST: {"VCPU": job.nodes}}
        delta.add_allocation(allocation, -1)
        delta.add_presence(HOST, guest=True, busy=True, group=None, sign=-1)
        add_terms(delta, self.snapshot, demand, HOST, allocation, -1)
        self.snapshot.apply(delta)
        account = self._account(job.user)
        account.held = Counter(account.held) - Counter(VCPU=job.nodes)

    def _forecast(self, parked: list[int]):
        sample = [
            index for n, index in enumerate(parked, self.parked) if self.forecast_every and not n % self.forecast_every
        ]
        self.parked += len(parked)
        if not sample:
            return
        queue, units = self._queue(), []
        queue.shares.accounts = {user: replace(account) for user, account in queue.shares.accounts.items()}
        for entry, _, job in queue:
            units.append(self._unit(entry, job))
            queue.note_placed(entry, units[-1].totals())
        found = starts.expected(self.snapshot, units, self.policy, self.now)
        for index in sample:
            start = found.get(str(index))
            self.result.expected[self.log.jobs[index].number] = start and start / SECOND - EPOCH_SECONDS
