"""Who is asking, and what they may do. Every action and query takes its permissions from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from uuid import UUID

from scheduler.errors import Forbidden

ADMIN, OPERATOR, SERVICE, TENANT = "admin", "operator", "service", "tenant"
AGENT = "agent"
MANAGER, MEMBER, READER = "manager", "member", "reader"


@dataclass(frozen=True)
class Actor:
    name: str
    role: str
    user_id: UUID | None = None
    projects: Mapping[UUID, str] = field(default_factory=dict)
    """Project id → MANAGER, MEMBER or READER."""
    read_only: bool = False
    host_id: UUID | None = None
    """Set for an agent, which sees and reports on this host's work alone."""
    for_an_admin: bool | None = None
    """Set while it carries out a change that another asked for: whether that was an admin."""

    @property
    def sizes_as_admin(self) -> bool:
        """May override a flavor, and choose specs that open kept hosts."""
        return self.is_admin if self.for_an_admin is None else self.for_an_admin

    @property
    def is_admin(self) -> bool:
        return self.role == ADMIN

    @property
    def sees_fleet(self) -> bool:
        """Hosts, fleet figures and every project's data."""
        return self.role in (ADMIN, OPERATOR, SERVICE)

    @property
    def sees_accounts(self) -> bool:
        return self.role in (ADMIN, OPERATOR)

    @property
    def sees_hosts(self) -> bool:
        """Which host a visible request is on."""
        return self.sees_fleet or self.host_id is not None

    @property
    def oversees(self) -> bool:
        """Manages some project, or sees them all."""
        return self.sees_fleet or MANAGER in self.projects.values()

    def projects_as(self, *roles: str) -> list[UUID]:
        return [project_id for project_id, role in self.projects.items() if role in roles]

    def is_member(self, project_id: UUID | None = None) -> bool:
        """Of this project, or else of any. A manager is a member too, and an admin counts as one everywhere."""
        if project_id is None:
            return self.is_admin or bool(self.projects_as(MANAGER, MEMBER))
        return self.is_admin or self.projects.get(project_id) in (MANAGER, MEMBER)

    def manages(self, project_id: UUID) -> bool:
        return self.is_admin or self.projects.get(project_id) == MANAGER

    def may_write_in(self, project_id: UUID) -> bool:
        return not self.read_only and self.is_member(project_id)

    def require_fleet_view(self) -> None:
        if not self.sees_fleet:
            raise Forbidden("Only admins and operators may see this.")

    def require_writable(self) -> None:
        if self.read_only:
            raise Forbidden("This token is read-only.", code="read_only_token")

    def require_admin(self, doing: str = "do this") -> None:
        self.require_writable()
        if not self.is_admin:
            raise Forbidden(f"Only an admin may {doing}.")

    def require_admin_or_service(self, doing: str = "do this") -> None:
        self.require_writable()
        if self.role not in (ADMIN, SERVICE):
            raise Forbidden(f"Only an admin or a service may {doing}.")

    def require_member(self, project_id: UUID) -> None:
        self.require_writable()
        if not self.may_write_in(project_id):
            raise Forbidden("Only a member of the project may change it.")

    def require_manager(self, project_id: UUID, doing: str) -> None:
        self.require_writable()
        if not self.manages(project_id):
            raise Forbidden(f"Only a manager of the project or an admin may {doing}.")


SCHEDULER = Actor("scheduler", ADMIN)
"""Moorage itself: its passes, and what it does by the clock."""
COMMAND_LINE = Actor("command line", ADMIN)
