"""A published port, written HOST_PORT:CONTAINER_PORT/PROTOCOL. The server and the agent read it alike."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

VXLAN_PORT = 4789
_PORT = re.compile(r"([0-9]{1,5})(?::([0-9]{1,5}))?(?:/(tcp|udp))?")


class Port(NamedTuple):
    on_host: int
    in_guest: int
    protocol: str

    @classmethod
    def parse(cls, text: str) -> "Port":
        found = _PORT.fullmatch(text.strip().lower())
        port = found and cls(int(found[1]), int(found[2] or found[1]), found[3] or "tcp")
        if not (port and 0 < port.on_host < 2**16 and 0 < port.in_guest < 2**16):
            raise ValueError("Must be like 8080:80 or 5353:53/udp, the host's port first, each from 1 to 65535")
        return port

    @property
    def claim(self) -> str:
        """What only one guest of a host can have."""
        return f"{self.on_host}/{self.protocol}"

    def __str__(self) -> str:
        return f"{self.on_host}:{self.in_guest}/{self.protocol}"


def claims(ports: list[str]) -> list[str]:
    return [Port.parse(text).claim for text in ports]


def _each_once(ports: list[str]) -> list[str]:
    if len(set(claims(ports))) < len(ports):
        raise ValueError("Lists one port of the host twice")
    return ports


_PortText = Annotated[
    str,
    BeforeValidator(lambda given: str(given) if isinstance(given, int) else given),
    AfterValidator(lambda text: str(Port.parse(text))),
]
Ports = Annotated[list[_PortText], Field(max_length=32), AfterValidator(_each_once)]
