import pytest

from tests.leases.clock import Clock, at
from tests.placement.clients import Placement


@pytest.fixture
def clock():
    """It starts at 08:00."""
    with Clock() as clock:
        yield clock


@pytest.fixture
def go_to(clock, schedule):
    """Let time pass until that hour, and then let the worker run."""

    def go(hours):
        clock.hours = hours
        schedule()

    return go


@pytest.fixture
def book(admin):
    def create(name, start, end, cpus=4, by=admin, expect=201, **fields):
        size = {} if {"flavor", "whole_hosts", "resources"} & fields.keys() else {"resources": {"VCPU": cpus}}
        return by.post("leases/", {"name": name, "start": at(start), "end": at(end), **size, **fields}, expect)

    return create


@pytest.fixture
def placement(account):
    return Placement.in_process(account("nova", "service").token)
