"""A mail server and a receiver of webhooks, on loopback."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.parts import free_port


@contextmanager
def mail_server(port):
    """Gives the list of the messages that it gets."""
    letters = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            letters.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    controller = Controller(Handler(), "127.0.0.1", port)
    controller.start()
    try:
        yield letters
    finally:
        controller.stop()


@dataclass
class Receiver:
    port: int
    posts: list = field(default_factory=list)
    """The path, headers and body of each."""
    answers: list = field(default_factory=list)
    """The next statuses, each perhaps with a location. After them, 200."""
    awake: threading.Event = field(default_factory=threading.Event)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/hook"

    @property
    def bodies(self):
        return [json.loads(body) for _, _, body in self.posts]


@contextmanager
def receiver(address="127.0.0.1", tls=None):
    state = Receiver(free_port())
    state.awake.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            state.posts.append((self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
            state.awake.wait()
            status, *location = state.answers.pop(0) if state.answers else (200,)
            self.send_response(status)
            for each in location:
                self.send_header("Location", each)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((address, state.port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield state
        finally:
            state.awake.set()
            server.shutdown()
