from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from django.urls import path, re_path

from portal.live.console import agent, viewer
from portal.live.consumers import ChangeStream, EventStream


class NoSuchSocket(AsyncWebsocketConsumer):
    channel_layer_alias = "none"

    async def connect(self) -> None:
        await self.close()


routes = [
    path("ws/events/", EventStream.as_asgi()),
    path("ws/changes/", ChangeStream.as_asgi()),
    path("ws/requests/<str:reference>/console/", viewer.serve),  # type: ignore[arg-type]
    path("ws/agent/consoles/<uuid:session>/", agent.serve),  # type: ignore[arg-type]
]
websockets = URLRouter([*routes, re_path("", NoSuchSocket.as_asgi())])
