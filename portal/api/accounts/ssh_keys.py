from portal.accounts import ssh_keys
from portal.api.kit.resources import Resource


class SshKeys(Resource):
    queries, view = ssh_keys, ssh_keys.SshKeyView
    actions_module, create_input, update_input = ssh_keys, ssh_keys.NewSshKey, ssh_keys.SshKeyChange
    ordering = ("created_at", "id")
    admins_only = False
