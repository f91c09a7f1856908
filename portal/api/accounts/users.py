from portal.accounts import users
from portal.api.kit.resources import Resource


class Users(Resource):
    queries, view = users, users.UserView
    actions_module, create_input, update_input = users, users.NewUser, users.UserChange
