from portal.api.resources import Resource
from scheduler.actions import flavors as actions
from scheduler.queries import flavors as queries


class Flavors(Resource):
    queries, view = queries, queries.FlavorView
    actions_module, create_input, update_input = actions, actions.NewFlavor, actions.FlavorChange
