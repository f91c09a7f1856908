"""The hard rules. To add one, write a function that yields a Check, and register it with one of the two decorators."""

from scheduler.engine.rules import (
    access,
    drivers,
    groups,
    hardware,
    hosts,
    leases,
    matching,
    moves,
    networks,
    reserves,
    room,
    storage,
)
from scheduler.engine.rules.registry import FIXED_RULES, LIVE_RULES, Check

__all__ = [
    "FIXED_RULES",
    "LIVE_RULES",
    "Check",
    "access",
    "drivers",
    "groups",
    "hardware",
    "hosts",
    "leases",
    "matching",
    "moves",
    "networks",
    "reserves",
    "room",
    "storage",
]
