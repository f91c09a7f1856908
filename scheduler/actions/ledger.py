"""The released name of `accounting.ledger`."""

from scheduler.actions.accounting.ledger import *  # noqa: F403
