from portal.commands.plans import Drain
from portal.management.shared import local

Command = local(Drain)
