"""A loopback proxy between one agent and the servers, which the harness cuts."""

import random
import socket
import threading
from contextlib import suppress


class Line:
    def __init__(self, ports):
        self.ports, self.open_sockets = ports, set()
        self.loses = None
        """`everything`, or `replies` while calls still get through."""
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def mend(self):
        """A stream with a hole in it is of no use, so its ends are told that it is broken."""
        self.loses = None
        self.reset()

    def reset(self):
        for each in list(self.open_sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.reset()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self.listener.accept()[0]], daemon=True).start()

    def _serve(self, agent):
        with suppress(OSError), agent, socket.create_connection(("127.0.0.1", random.choice(self.ports))) as server:
            self.open_sockets |= {agent, server}
            replies = threading.Thread(target=self._carry, args=[server, agent, ("everything", "replies")], daemon=True)
            replies.start()
            self._carry(agent, server, ("everything",))
            replies.join()
            self.open_sockets -= {agent, server}

    def _carry(self, source, target, lost_when):
        has_hole = False
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                has_hole |= self.loses in lost_when
                if not has_hole:
                    target.sendall(data)
        for each in (source, target):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
