"""The hardware that each of a host's assignments carries. During a move, each end has its own."""

import copy
from collections.abc import Collection
from functools import cached_property
from typing import Any
from uuid import UUID

from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.protocol import Assignment, Leg
from scheduler.engine.records import Allocation
from scheduler.models import Agent, Move, Request, Status
from scheduler.queries.fleet import guest_hardware
from scheduler.queries.fleet.guest_hardware import HostParts
from scheduler.queries.workloads import demands


class AssignedHardware:
    """Reads the host's parts and their claims once, and only if some guest asks for more than CPUs and memory."""

    def __init__(self, agent: Agent, requests: Collection[Request]) -> None:
        self.agent, self.requests = agent, requests
        self._parts: dict[UUID | None, HostParts] = {}

    @cached_property
    def _claims(self) -> dict[UUID, Allocation]:
        return guest_hardware.claims_on_parts([request.id for request in self.requests])

    def add_to(self, assignment: Assignment, request: Request) -> bool:
        """False if the host would start the guest with less than it claimed. The deploy then times out."""
        if assignment.leg:
            self._add_for_leg(assignment, assignment.leg, request)
        elif not guest_hardware.is_plain(request):
            assignment.hardware = self._of(request, self.agent.host_id, self._claims.get(request.id, {}))
            if request.status == Status.SCHEDULED_DEPLOY:
                # An agent that reports no parts, such as one that was downgraded, would not heed them.
                heeded = assignment.hardware if self.agent.report.get("parts") else None
                return not guest_hardware.would_go_without(self.agent.host, request, heeded)
        return True

    def _add_for_leg(self, assignment: Assignment, leg: Leg, request: Request) -> None:
        move = Move.objects.defer("explanation").get(id=leg.move)
        before = self._at_end(request, move.source_id, move.before)
        after = self._at_end(request, move.destination_id, move.after)
        here, there = (after, before) if move.arrived else (before, after)
        by_role = {"hold": before, "rebuild": after, "drop": after, "send": here}
        assignment.hardware = by_role.get(leg.role, there)
        leg.cold = leg.role in ("send", "receive") and guest_hardware.moves_cold(here, there)

    def _at_end(self, request: Request, host_id: UUID | None, end: dict[str, Any]) -> Hardware | None:
        sized = copy.copy(request)
        for field, value in end["size"].items():
            setattr(sized, field, value)
        return None if guest_hardware.is_plain(sized) else self._of(sized, host_id, end["allocation"])

    def _of(self, request: Request, host_id: UUID | None, allocation: Allocation) -> Hardware | None:
        if host_id not in self._parts:
            self._parts[host_id] = HostParts.of(host_id)
        return self._parts[host_id].hardware(request.kind, demands.specs_of(request), allocation)
