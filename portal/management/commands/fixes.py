from portal.commands.studies import Fixes
from portal.management.shared import local

Command = local(Fixes)
