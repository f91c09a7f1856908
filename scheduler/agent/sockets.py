"""The agent's websockets. Like its other connections, they are all outgoing."""

from websockets.asyncio.client import connect

from scheduler.agent.client import Client


def open_socket(client: Client, path: str, ping_seconds: float | None = None) -> connect:
    server = client.server
    return connect(
        f"ws{server.url.removeprefix('http')}/ws/{path}",
        additional_headers={"Authorization": f"Bearer {client.credential}"},
        ssl=server.tls if server.url.startswith("https") else None,
        proxy=None if server.is_local else True,
        compression=None,
        ping_interval=ping_seconds,
        close_timeout=1,
    )
