"""What an agent says of its host's load. Rates are means since its previous report."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

REPORT_SECONDS = 60
MOST_MEASURED_GUESTS = 2000
MAX_REPORT_CHARACTERS = 512 * 1024

Share = Annotated[float, Field(ge=0, le=1)]
GuestId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]


class Use(BaseModel):
    """`cpus` counts busy CPUs. A pressure is the share of the time in which work waited, or None if it is not known."""

    cpus: Annotated[float, Field(ge=0, le=10**6)]
    memory_mb: Annotated[int, Field(ge=0, lt=2**31)]
    cpu_pressure: Share | None = None
    memory_pressure: Share | None = None


class HostUse(Use):
    """A simulated host may not know its size, and its inventory then stands in."""

    total_cpus: Annotated[int, Field(ge=1, le=10**6)] | None = None
    total_memory_mb: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    simulated: bool = False


class LoadReport(BaseModel):
    """A frame on the event stream, which an older server takes for a heartbeat."""

    type: Literal["load"] = "load"
    host: HostUse
    guests: dict[GuestId, Use] = Field(default={}, max_length=MOST_MEASURED_GUESTS)
