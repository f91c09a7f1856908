from portal.commands.plans import Maintain
from portal.management.shared import local

Command = local(Maintain)
