from portal.api.kit.resources import Resource
from scheduler.actions.catalog import flavors as actions
from scheduler.queries.catalog import flavors as queries


class Flavors(Resource):
    queries, view = queries, queries.FlavorView
    actions_module, create_input, update_input = actions, actions.NewFlavor, actions.FlavorChange
    has_impact = True
