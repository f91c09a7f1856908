from portal.api.resources import Resource
from scheduler.actions import projects as actions
from scheduler.queries import projects as queries


class Projects(Resource):
    queries, view = queries, queries.ProjectView
    actions_module, create_input, update_input = actions, actions.NewProject, actions.ProjectChange
