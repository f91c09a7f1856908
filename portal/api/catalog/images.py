from portal.api.kit.resources import Resource
from scheduler.actions.catalog import images as actions
from scheduler.queries.catalog import images as queries


class Images(Resource):
    queries, view = queries, queries.ImageView
    actions_module, create_input, update_input = actions, actions.NewImage, actions.ImageChange
    has_impact = True
