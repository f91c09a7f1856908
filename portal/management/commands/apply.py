from portal.commands.apply import Apply
from portal.management.shared import local

Command = local(Apply)
