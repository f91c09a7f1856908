from portal.commands.studies import Losses
from portal.management.shared import local

Command = local(Losses)
