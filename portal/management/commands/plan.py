from portal.commands.plans import Plan
from portal.management.shared import local

Command = local(Plan)
