from portal.commands.imports import Import
from portal.management.shared import local

Command = local(Import)
