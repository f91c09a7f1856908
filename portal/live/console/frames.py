"""What a viewer's frame means. Anything that is not one of two JSON messages is typed as it is."""

from dataclasses import dataclass

import orjson
from pydantic import ValidationError

from scheduler.agent.protocol import ConsoleNotice


@dataclass(frozen=True)
class Size:
    cols: int
    rows: int


def read(frame: bytes | str) -> bytes | Size:
    """Raises ValueError, with a sentence for the viewer, for one of the two messages with a wrong field."""
    if isinstance(frame, bytes):
        return frame
    try:
        message = orjson.loads(frame)
    except orjson.JSONDecodeError:
        message = None
    match message:
        case {"type": "input", "data": str(typed)}:
            return typed.encode()
        case {"type": "input"}:
            raise ValueError("An input message needs `data`, as text.")
        case {"type": "resize"}:
            try:
                size = ConsoleNotice(type="resize", cols=message.get("cols", 0), rows=message.get("rows", 0))
            except ValidationError:
                raise ValueError("A resize message needs `cols` and `rows`, each from 1 to 2000.") from None
            return Size(size.cols, size.rows)
    return frame.encode()
