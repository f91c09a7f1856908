from portal.commands.studies import Capacity
from portal.management.shared import local

Command = local(Capacity)
