"""Django's PostgreSQL backend, with a health check that usually needs no round trip."""

import select

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def is_usable(self) -> bool:
        """A server that ends a session says so, and keepalives make a vanished one an error on the socket too."""
        if self.connection is not None and not self.connection.closed and not self.errors_occurred:
            socket = select.poll()
            socket.register(self.connection.fileno(), select.POLLIN)
            if not socket.poll(0):
                return True
        return super().is_usable()
