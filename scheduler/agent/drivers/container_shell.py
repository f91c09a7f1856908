"""A shell in a running container, through `podman exec` on a pseudo-terminal."""

import logging
import os
import select
import signal
import subprocess
import time
import tty
from collections.abc import Sequence
from contextlib import suppress

from scheduler.agent.drivers.base import BadGuest, DriverError, run
from scheduler.agent.drivers.terminals import Pty

log = logging.getLogger(__name__)

# The shell first says its process id, since it outlives `podman exec` and has to be hung up on from inside.
_START = "echo $$; command -v bash > /dev/null && exec bash; exec /bin/sh"
_START_SECONDS = 25


class ContainerShell(Pty):
    def __init__(self, podman: Sequence[str], container: str) -> None:
        ours, theirs = os.openpty()
        super().__init__(ours)
        self._podman, self._container, self._shell = podman, container, 0
        try:
            tty.setraw(theirs)
            self.set_size(80, 24)
            command = [*podman, "exec", "--interactive", "--tty", "--detach-keys=", container, "/bin/sh", "-c", _START]
            # Podman's own complaints may name the host's files, so they stay off the terminal.
            self._process = subprocess.Popen(
                command, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL, start_new_session=True
            )
        except OSError:
            self.close()
            raise
        finally:
            os.close(theirs)
        if not (line := self._first_line().strip()).isdigit():
            self.close()
            self.clean_up()
            raise BadGuest("No shell started in the container. It needs /bin/sh, and room for one more process.")
        self._shell = int(line)

    async def read(self) -> bytes:
        if not (output := await super().read()):
            self._shell = 0
        return output

    def resize(self, columns: int, rows: int) -> None:
        self.set_size(columns, rows)
        self._process.send_signal(signal.SIGWINCH)

    def clean_up(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._shell:
            try:
                run(*self._podman, "exec", self._container, "/bin/sh", "-c", f"kill -HUP {self._shell}", timeout=20)
            except DriverError as error:
                log.debug("The shell in container %s was not hung up on: %s", self._container, error)

    def _first_line(self) -> bytes:
        line, deadline, output = b"", time.monotonic() + _START_SECONDS, select.poll()
        output.register(self.descriptor, select.POLLIN)
        with suppress(OSError):
            while len(line) < 10 and output.poll(max(deadline - time.monotonic(), 0) * 1000):
                line += os.read(self.descriptor, 1)
                if line.endswith(b"\n"):
                    return line
        return b""
