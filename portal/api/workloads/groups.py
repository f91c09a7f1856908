from portal.api.kit.resources import Resource
from scheduler.actions.workloads import groups as actions
from scheduler.queries.workloads import groups as queries


class Groups(Resource):
    queries, view = queries, queries.GroupView
    actions_module, create_input, update_input = actions, actions.NewGroup, actions.GroupChange
    ordering = ("created_at", "id")
    named_within_project = True
    admins_only = False
