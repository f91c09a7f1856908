"""Lays spans of time out on an axis, as percentages of its width."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

Placed = dict[str, Any]


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime

    def share(self, time: datetime) -> float:
        # Timestamps, since subtracting two times of one zone ignores a change of its clocks.
        start, end = self.start.timestamp(), self.end.timestamp()
        return min(max((time.timestamp() - start) / (end - start), 0), 1) * 100

    def place(self, spans: Iterable[Mapping[str, Any]]) -> list[Placed]:
        return [
            {**span, "left": f"{left:.3f}", "width": f"{self.share(span['end']) - left:.3f}"}
            for span in spans
            if span["start"] < self.end and span["end"] > self.start
            for left in [self.share(span["start"])]
        ]

    def lanes(self, spans: Iterable[Mapping[str, Any]]) -> list[list[Placed]]:
        """Spans that overlap go in different lanes. They must come in order of start."""
        lanes: list[list[Placed]] = []
        for span in self.place(spans):
            if lane := next((lane for lane in lanes if lane[-1]["end"] <= span["start"]), None):
                lane.append(span)
            else:
                lanes.append([span])
        return lanes

    @property
    def ticks(self) -> list[Placed]:
        """At round times of the browser's zone."""
        days = (self.end - self.start).days
        step, label = (timedelta(hours=3), "%H:%M") if days < 2 else (timedelta(days=-(-days // 8)), "%a %d %b")
        tick, ticks = timezone.localtime(self.start).replace(hour=0, minute=0, second=0, microsecond=0), []
        while tick < self.end:
            if tick >= self.start:
                ticks.append({"label": tick.strftime(label), "left": f"{self.share(tick):.3f}"})
            tick += step
        return ticks

    @property
    def now(self) -> str | None:
        now = timezone.now()
        return f"{self.share(now):.3f}" if self.start <= now < self.end else None
