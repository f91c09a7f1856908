from portal.api.kit.resources import Resource
from scheduler.actions.catalog import pci_aliases as actions
from scheduler.queries.catalog import pci_aliases as queries


class PciAliases(Resource):
    queries, view = queries, queries.PciAliasView
    actions_module, create_input, update_input = actions, actions.NewPciAlias, actions.PciAliasChange
