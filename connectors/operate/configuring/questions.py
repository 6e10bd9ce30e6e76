"""What a form asks about one type of connector, whatever the answers are."""

from typing import Any

from connectors.contract import connector_class
from connectors.folders import FolderSettings
from connectors.operate.configuring.draft import Draft
from connectors.operate.describing import secrecy
from connectors.operate.describing.form import Setting, fields_of
from connectors.operate.describing.steps import Step, step_of

_USUAL = ("source.url", "door.url", "door.flow", "door.endpoint", "door.token")
_FIXED = ("name", "state_dir", "source.type")
"""Another name or state directory would leave the parked messages behind."""
_BY_HAND = ("extends", "vars", "cluster")
"""With these, a config could borrow another's secret, or leave its state behind."""
_AFTER_LOGIN = {
    "door": "flow flow_file ceiling_key method multipart form compress accept_if receipt outcomes probe",
    "stomp": "queue queues identity_header order_by forward_headers content_type doubtful_empty",
}
"""These, and those that all folders share, say what is sent or read once connected. None picks a server."""


class Questions:
    def __init__(self, draft: Draft) -> None:
        self.form = draft.form
        self.model = draft.model
        self._logins = {key for login in draft.logins() for key in login if key}
        self._fields = dict(fields_of(draft.model))
        is_folder = issubclass(connector_class(draft.source_type).manifest.config, FolderSettings)
        of_source = (
            FolderSettings.model_fields if is_folder else _AFTER_LOGIN.get(draft.source_type, "").split()
        )
        self._after_login = {f"source.{name}" for name in of_source}
        self._after_login |= {f"door.{name}" for name in _AFTER_LOGIN["door"].split()}
        self.by_key = {
            key: setting
            for key, setting in self.form.items()
            if key not in _FIXED
            and setting.part not in _BY_HAND
            and (not setting.is_of_sink or setting.part in draft.sinks)
            and not (setting.is_sink_option and setting.name == "type")  # The other keys follow from it.
            and self.asked_as(key) == key
            and (not setting.is_table or self.is_switch(setting))
        }

    def steps(self) -> list[Step]:
        return [step for step in Step if step in (Step.PROBE, Step.REVIEW) or self.of(step)]

    def of(self, step: Step) -> list[Setting]:
        return [setting for setting in self.by_key.values() if step_of(setting) is step]

    def is_usual(self, setting: Setting) -> bool:
        """Whether most people have to think about it."""
        if setting.general_key in _USUAL or setting.key in self._logins:
            return True
        is_at_top = setting.table == setting.part and (setting.is_of_sink or setting.part == "source")
        return is_at_top and (setting.required or self.takes_content(setting))

    def is_switch(self, setting: Setting) -> bool:
        """Whether it is an optional table, which may mean something even when it is empty."""
        field = self._fields.get(setting.key)
        return bool(setting.is_table and setting.table and field and field.default is None)

    def takes_content(self, setting: Setting) -> bool:
        """A credential's file is given by its content, since a path could be that of anybody's."""
        return secrecy.names_credential(setting.name)

    def is_sealed(self, setting: Setting) -> bool:
        """Code to load, or a secret that has no file to go in, can be kept or removed, but not given."""
        has_file = f"{setting.key}_file" in self.form
        return secrecy.names_code(setting.name) or (setting.is_secret and not has_file)

    def conceals(self, setting: Setting, value: Any) -> bool:
        field = self._fields.get(setting.key)
        return secrecy.is_concealed(setting, value, is_private=bool(field and not field.repr))

    def steers(self, setting: Setting, value: Any) -> bool:
        is_after_login = ".".join(setting.general_key.split(".")[:2]) in self._after_login
        return secrecy.steers(setting, value, is_after_login=is_after_login)

    def asked_as(self, key: str) -> str:
        """A secret and its `_file` are one question."""
        secret = self.form.get(key.removesuffix("_file"))
        return secret.key if secret and secret.is_secret else key

    def keys_of(self, setting: Setting) -> set[str]:
        """Those under which its answer may stand."""
        return {setting.key, f"{setting.key}_file"} if setting.is_secret else {setting.key}
