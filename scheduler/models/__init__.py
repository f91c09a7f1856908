"""The tables. No model saves itself or checks a rule: actions write them, and queries read them."""

from scheduler.models.agents import Agent, ConsoleLog, Guest, JoinToken, ListeningPeriod
from scheduler.models.approvals import Approval
from scheduler.models.catalog import Flavor, Group, Image, PciAlias, Project
from scheduler.models.claims import Claim, Consumer
from scheduler.models.consoles import ConsoleSession
from scheduler.models.coverage import Coverage
from scheduler.models.etcd import EtcdKey
from scheduler.models.failovers import Failover, FailoverStatus, FailoverStep
from scheduler.models.fencing import Fencing
from scheduler.models.fleet import Aggregate, AggregateMember, Inventory, Provider, ProviderTrait, ResourceClass, Trait
from scheduler.models.leases import Lease
from scheduler.models.ledger import AuditEntry, Change, Event, IdempotentReply, Ledger
from scheduler.models.load import GuestLoad, HostLoad, HostLoadHistory
from scheduler.models.machines import Machine
from scheduler.models.moves import Move, MoveStatus
from scheduler.models.networks import Interface, Network
from scheduler.models.plan_hosts import PlanHost
from scheduler.models.plans import Plan, PlanStatus, PlanStep, Study
from scheduler.models.requests import Decision, Request, Status
from scheduler.models.reviews import ClockReading, FreshOrder, Order
from scheduler.models.scheduling import Hold, SchedulerState, ShareSample
from scheduler.models.unknown_guests import UnknownGuest
from scheduler.models.usage import UsageGroup, UsageInterval, UsageSettings
from scheduler.models.volumes import Volume, VolumeStatus

__all__ = [
    "Agent",
    "Aggregate",
    "AggregateMember",
    "Approval",
    "AuditEntry",
    "Change",
    "Claim",
    "ClockReading",
    "ConsoleLog",
    "ConsoleSession",
    "Consumer",
    "Coverage",
    "Decision",
    "EtcdKey",
    "Event",
    "Failover",
    "FailoverStatus",
    "FailoverStep",
    "Fencing",
    "Flavor",
    "FreshOrder",
    "Group",
    "Guest",
    "GuestLoad",
    "Hold",
    "HostLoad",
    "HostLoadHistory",
    "IdempotentReply",
    "Image",
    "Interface",
    "Inventory",
    "JoinToken",
    "Lease",
    "Ledger",
    "ListeningPeriod",
    "Machine",
    "Move",
    "MoveStatus",
    "Network",
    "Order",
    "PciAlias",
    "Plan",
    "PlanHost",
    "PlanStatus",
    "PlanStep",
    "Project",
    "Provider",
    "ProviderTrait",
    "Request",
    "ResourceClass",
    "SchedulerState",
    "ShareSample",
    "Status",
    "Study",
    "Trait",
    "UnknownGuest",
    "UsageGroup",
    "UsageInterval",
    "UsageSettings",
    "Volume",
    "VolumeStatus",
]
