"""A program's end of an interactive console."""

import json
import re

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.agent.linux_guest import BOOT_SECONDS


class Viewer:
    def __init__(self, site, request, token=None, headers=None, port=None, **options):
        headers = {"Authorization": f"Bearer {token or site.token}"} if headers is None else headers
        url = f"ws://127.0.0.1:{port or site.port}/ws/requests/{request}/console/"
        self._opening = connect(url, additional_headers=headers, proxy=None, close_timeout=1, **options)
        self.socket, self.output, self.notices = self._opening.__enter__(), b"", []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._opening.__exit__(*error)

    def _receive(self):
        frame = self.socket.recv(BOOT_SECONDS)
        if isinstance(frame, bytes):
            self.output += frame
        else:
            self.notices.append(json.loads(frame))

    def notice(self):
        while not self.notices:
            self._receive()
        return self.notices.pop(0)

    def ready(self):
        self.about = self.notice()
        assert self.about["type"] == "ready", self.about
        return self

    def expect(self, pattern):
        """The first match in the output that no earlier call has used up."""
        while not (found := re.search(pattern.encode(), self.output)):
            self._receive()
        self.output = self.output[found.end() :]
        return found[found.lastindex or 0].decode()

    def ask(self, command):
        """What a shell prints for the command."""
        self.socket.send(f'echo "<$({command})>"\n')
        return self.expect(r"\n<([^$>]*)>")

    def ending(self):
        """The close code, and the last notice's sentence."""
        try:
            while True:
                self._receive()
        except ConnectionClosed as closed:
            assert self.notices[-1]["code"] == closed.rcvd.reason
            return closed.rcvd.code, self.notices[-1]["detail"]
