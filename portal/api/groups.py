from portal.api.resources import Resource
from scheduler.actions import groups as actions
from scheduler.queries import groups as queries


class Groups(Resource):
    queries, view = queries, queries.GroupView
    actions_module, create_input, update_input = actions, actions.NewGroup, actions.GroupChange
    ordering = ("created_at", "id")
    named_within_project = True
    admins_only = False
