"""Addresses and ranges as callers write them. Each is stored in one spelling, so that equal ones compare equal."""

from ipaddress import ip_address, ip_network
from typing import Annotated

from pydantic import AfterValidator

from scheduler.engine.addresses import span
from scheduler.inputs import Name

_NOT_FOR_GUESTS = [
    ip_network(block) for block in ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/8", "fe80::/10", "ff00::/8")
]


def _address(text: str) -> str:
    try:
        span(text)
        return str(ip_address(text))
    except ValueError:
        raise ValueError("Must be an IPv4 or IPv6 address, such as 10.0.0.5 or fd00::5") from None


def _cidr(text: str) -> str:
    try:
        block = ip_network(text, strict=False) if "/" in text and "%" not in text else None
    except ValueError:
        block = None
    if block is None:
        raise ValueError("Must be a range such as 10.0.0.0/24 or fd00::/64")
    if ip_address(text.partition("/")[0]) != block.network_address:
        raise ValueError(f"Must begin with the range's first address, as in {block}")
    for special in _NOT_FOR_GUESTS:
        if special.version == block.version and special.overlaps(block):
            raise ValueError(f"Must not overlap {special}, whose addresses no guest can have")
    return str(block)


def _excluded(text: str) -> str:
    try:
        span(text)
    except ValueError:
        raise ValueError("Must be an address, a range such as 10.0.0.0/28, or one such as 10.0.0.1-10.0.0.9") from None
    return str(ip_network(text)) if "/" in text else "-".join(str(ip_address(end.strip())) for end in text.split("-"))


Address = Annotated[Name, AfterValidator(_address)]
Cidr = Annotated[Name, AfterValidator(_cidr)]
Excluded = Annotated[Name, AfterValidator(_excluded)]
