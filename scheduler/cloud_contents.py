"""What `moorage import openstack` has read from a cloud, as it sends it to the server."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from scheduler.files.limits import MAX_ROWS
from scheduler.inputs import Amounts, Input, Line, LongText, Name, Pairs, Time
from scheduler.request_options import Tags


class Server(Input):
    id: UUID
    name: Name
    project: Name
    host: Name
    status: Literal["RUNNING", "STOPPED", "ERROR"]
    resources: Amounts
    flavor: Name | None = None
    extra_specs: Pairs = {}
    image: Name | None = None
    group: Name | None = None
    metadata: Pairs = {}
    tags: Tags = []
    description: Line | None = None
    locked: bool = False
    created_at: Time | None = None


class Cloud(Input):
    source: Name
    """Tells its servers from those of another cloud."""
    manifest: dict[str, Any] = {}
    """As a file for `apply/` has it."""
    servers: Annotated[list[Server], Field(max_length=MAX_ROWS)] = []
    left_out: Annotated[list[UUID], Field(max_length=MAX_ROWS)] = []
    """Servers that the cloud has, but that are on no host which is imported."""
    notes: Annotated[list[LongText], Field(max_length=1000)] = []
