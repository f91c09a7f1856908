"""A migration and a resize that are over. They are made before the hosts have agents, so nothing has to travel."""

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import moves
from scheduler.models import Request

MOVES = {"staging-01": moves.NewMove(), "staging-02": moves.NewMove(flavor="large")}


def create(tx: Write) -> None:
    for name, wanted in MOVES.items():
        moves.confirm(tx, moves.start(tx, Request.objects.get(name=name), wanted))
