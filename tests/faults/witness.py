"""Watches what is really done to the simulated guests, below the agents. It takes nothing from the server."""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass

from scheduler.agent.drivers.simulated import SimulatedDriver


@dataclass
class Copy:
    """One disk of a guest. It travels with a migration."""

    was_started: bool = False
    given_up: bool = False
    """An admin evacuated its host, or its agent was killed before its deploy was done."""


class Witness:
    def __init__(self):
        self.lock, self.drivers, self.copies = threading.RLock(), {}, {}
        self.ordered = {}
        """Guest id → the true time from which its owner wants it deleted."""
        self.findings, self.seen = [], Counter()

    def order_deletion(self, guest, at=0):
        """Call it before the order is sent."""
        with self.lock:
            if self.ordered.get(guest) != 0:
                self.ordered[guest] = at

    def guests(self):
        """(id, host) → its vCPUs, and whether it runs."""
        with self.lock:
            return {
                (str(id), host): (guest.resources["VCPU"], guest.running)
                for host, driver in self.drivers.items()
                for id, guest in driver.guests.all().items()
            }

    def started(self, guest, host):
        self.seen["starts"] += 1
        self.copies[guest, host] = Copy(was_started=True)
        if len(hosts := [at for (id, at), (_, runs) in self.guests().items() if id == guest and runs]) > 1:
            self.findings.append(f"Runs twice: {guest} on {' and '.join(hosts)}.")

    def removed(self, guest, host):
        copy = self.copies.pop((guest, host), Copy())
        self.seen["removals"] += copy.was_started
        if copy.was_started and not copy.given_up and time.time() < self.ordered.get(guest, math.inf):
            self.findings.append(f"Removed without an order: {guest} on {host}.")


class WitnessedDriver(SimulatedDriver):
    def __init__(self, witness, host, *arguments):
        super().__init__(*arguments)
        self.witness, self.host = witness, host
        witness.drivers[host] = self

    def start(self, guest):
        with self.witness.lock:
            if not self._guest(guest).running:
                super().start(guest)
                self.witness.started(str(guest), self.host)

    def delete(self, guest):
        with self.witness.lock:
            super().delete(guest)
            self.witness.removed(str(guest), self.host)

    def send(self, guest, handover):
        witness, receiver = self.witness, self.simulation.hosts[handover["owner"]].host
        with witness.lock:
            super().send(guest, handover)
            witness.removed(str(guest), receiver)
            witness.copies[str(guest), receiver] = witness.copies.pop((str(guest), self.host), Copy())
            witness.seen["migrations"] += 1
