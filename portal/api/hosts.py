from portal.api.resources import Resource
from scheduler.actions import hosts as actions
from scheduler.queries import hosts as queries


class Hosts(Resource):
    queries, view = queries, queries.HostView
    actions_module, create_input, update_input = actions, actions.NewHost, actions.HostChange
