"""Which commands work through REST, and where each is."""

import os

REMOTE = {
    "get": "objects:Get",
    "run": "requests:Run",
    "why": "requests:Why",
    "console": "console:Console",
    "delete": "objects:Delete",
}
SHARED = {
    "apply": "apply:Apply",
    "import": "imports:Import",
    "export": "exports:Export",
    "capacity": "studies:Capacity",
    "fixes": "studies:Fixes",
    "losses": "studies:Losses",
    "what-if": "studies:WhatIf",
    "drain": "plans:Drain",
    "maintain": "plans:Maintain",
    "rebalance": "plans:Rebalance",
    "make-room": "plans:MakeRoom",
    "plan": "plans:Plan",
}
"""These use the server's own files unless a server is named."""


def names_a_server() -> bool:
    return bool(os.environ.get("MOORAGE_URL") and os.environ.get("MOORAGE_TOKEN"))
