from portal.commands.plans import Rebalance
from portal.management.shared import local

Command = local(Rebalance)
