"""The values of a <time-chart>."""

from collections.abc import Sequence
from typing import Any

import orjson

BLUE, GREEN, AMBER = "#2f86e0", "#2aa361", "#e8a013"

Line = tuple[str, str, str, Sequence[Any]]
"""Its label, colour, shape and values."""


def chart(title: str, note: str, unit: str, times: list[int], *lines: Line) -> dict[str, str]:
    drawn = [dict(zip(("label", "color", "shape", "values"), line, strict=True)) for line in lines]
    values = orjson.dumps({"times": times, "unit": unit, "series": drawn}).decode()
    return {"title": title, "note": note, "values": values}
