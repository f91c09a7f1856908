"""What people can be told of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    name: str
    label: str
    several: str
    """The title of a notice with several items, whose number takes the place of {}."""
    path: str
    """The page that shows the rest of them."""
    for_admins: bool = False
    urgent: bool = False
    """It is sent without waiting for more."""


PLACED = Topic("placed", "Placed after a wait", "{} requests were placed after a wait", "/requests/")
FAILED = Topic("failed", "A request failed", "{} requests failed", "/requests/?status=ERROR")
EXPIRING = Topic("expiring", "About to expire", "{} requests or leases end soon", "/requests/")
PREEMPTING = Topic("preempting", "About to be preempted", "{} requests will be preempted", "/requests/", urgent=True)
ASKED = Topic("asked", "Awaiting your approval", "{} things await your approval", "/approvals/?status=PENDING")
DECIDED = Topic("decided", "Approved or rejected", "{} things that you asked for were decided", "/approvals/")
JOINED = Topic("joined", "Your role in a project", "Your role changed {} times", "/projects/")
DEGRADED = Topic("degraded", "A lease is degraded", "{} leases are degraded", "/leases/?degraded=true")
HOST_DOWN = Topic("host_down", "A host is down", "{} hosts are down", "/hosts/?state=down", for_admins=True)
FAILOVER = Topic("failover", "A host is fenced, or needs you", "{} steps of failovers", "/failovers/", for_admins=True)
STALLED = Topic("stalled", "The scheduler is stalled", "The scheduler stalled {} times", "/", for_admins=True)
TEST = Topic("test", "", "{} test messages", "/notices/", urgent=True)

CHOSEN = (PLACED, FAILED, EXPIRING, PREEMPTING, ASKED, DECIDED, JOINED, DEGRADED, HOST_DOWN, FAILOVER, STALLED)
"""Each user can mute these."""
BY_NAME = {topic.name: topic for topic in (*CHOSEN, TEST)}
