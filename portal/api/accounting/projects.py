from portal.api.kit.resources import Resource
from scheduler.actions.accounting import projects as actions
from scheduler.queries.accounting import projects as queries


class Projects(Resource):
    queries, view = queries, queries.ProjectView
    actions_module, create_input, update_input = actions, actions.NewProject, actions.ProjectChange
    has_impact = True
