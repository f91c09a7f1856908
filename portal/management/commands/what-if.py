from portal.commands.studies import WhatIf
from portal.management.shared import local

Command = local(WhatIf)
