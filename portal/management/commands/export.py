from portal.commands.exports import Export
from portal.management.shared import local

Command = local(Export)
