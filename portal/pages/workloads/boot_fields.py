"""The request form's fields for what a guest starts with."""

import shlex

from django import forms

from portal.accounts import ssh_keys
from portal.pages.kit import PageForm, PairsField
from portal.pages.kit.forms import Values
from scheduler.actors import Actor
from scheduler.errors import Refusal


def _code_box(rows: int) -> forms.Textarea:
    attrs = {"rows": rows, "class": "form-control font-monospace", "spellcheck": "false", "wrap": "off"}
    return forms.Textarea(attrs)


class BootFields(PageForm):
    only_when = {
        **dict.fromkeys(("reference", "command", "environment"), ("kind", "container")),
        **dict.fromkeys(("image", "ssh_keys", "more_keys", "user_data"), ("kind", "vm baremetal")),
    }

    reference = forms.CharField(label="Image", required=False, help_text="Such as docker.io/library/nginx:1.27.")
    command = forms.CharField(required=False, help_text="The image's own, if left empty. Quote as in a shell.")
    environment = PairsField()
    ssh_keys = forms.BooleanField(label="Put my SSH keys on it", required=False, initial=True)
    more_keys = forms.CharField(label="Other SSH keys", required=False, widget=_code_box(2), help_text="One a line.")
    user_data = forms.CharField(
        required=False, strip=False, widget=_code_box(5), help_text="For cloud-init: #cloud-config, or a script."
    )

    def adapt(self, actor: Actor) -> None:
        self.own_keys = dict(ssh_keys.own(actor).values_list("name", "public_key"))
        self.fields["ssh_keys"].help_text = ", ".join(self.own_keys)
        if not self.own_keys:
            del self.fields["ssh_keys"]

    def clean_command(self) -> list[str]:
        try:
            return shlex.split(self.cleaned_data["command"])
        except ValueError as error:
            raise forms.ValidationError(f"{error}.") from None

    def values(self) -> Values:
        values = dict(self.cleaned_data)
        if values["kind"] == "container":
            values["image"] = values.pop("reference") or None
        else:
            own_keys = self.own_keys.values() if values.get("ssh_keys") else ()
            values["ssh_keys"] = [*own_keys, *filter(str.strip, values.pop("more_keys").splitlines())]
            # Browsers send every line ending as CRLF, which would break a script's first line.
            values["user_data"] = values["user_data"].replace("\r\n", "\n")
        return values

    def show(self, refusal: Refusal) -> None:
        theirs, ours = ("image", "reference") if self["kind"].value() == "container" else ("ssh_keys", "more_keys")
        refusal.errors = {path.replace(theirs, ours, 1): problems for path, problems in refusal.errors.items()}
        super().show(refusal)
