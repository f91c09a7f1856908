import socket
import subprocess
import sys
from pathlib import Path

from tests import parts


def test_a_port_that_no_server_has_opened_yet_goes_to_no_other_process():
    ports = parts.free_ports(3)
    other = f"from tests import parts; parts.PORTS = {ports}; parts.free_port()"
    refused = subprocess.run([sys.executable, "-c", other], cwd=Path(__file__).parents[1], capture_output=True)
    assert b"no 1 free ports" in refused.stderr
    socket.create_server(("127.0.0.1", ports[0])).close()
