from typing import Any

from django.contrib.auth.management.commands import changepassword

from portal.management.new_installation import refuse_if_new


class Command(changepassword.Command):
    def handle(self, *args: Any, **options: Any) -> Any:
        refuse_if_new()
        return super().handle(*args, **options)
