from portal.commands.plans import MakeRoom
from portal.management.shared import local

Command = local(MakeRoom)
