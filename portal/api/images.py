from portal.api.resources import Resource
from scheduler.actions import images as actions
from scheduler.queries import images as queries


class Images(Resource):
    queries, view = queries, queries.ImageView
    actions_module, create_input, update_input = actions, actions.NewImage, actions.ImageChange
