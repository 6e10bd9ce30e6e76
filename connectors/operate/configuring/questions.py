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
"""Not asked: another name or state directory would leave the parked messages behind."""
_BY_HAND = ("extends", "vars")
"""Not asked: with these, a config could borrow another's secret."""
_OF_ONE_MACHINE = ("cluster.replica",)
"""Not asked: the config is copied to every replica."""
_AFTER_LOGIN = {
    "door": "flow flow_file ceiling_key method multipart form compress accept_if receipt outcomes probe",
    "stomp": "queue queues identity_header order_by forward_headers content_type doubtful_empty",
}
"""Settings that say only what is sent or read once connected, and never choose a server."""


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
            if key not in (*_FIXED, *_OF_ONE_MACHINE)
            and setting.part not in _BY_HAND
            and (not setting.is_of_sink or setting.part in draft.sinks)
            and not (setting.is_sink_option and setting.name == "type")  # Fixed when the sink is added.
            and self.asked_as(key) == key
            and (not setting.is_table or self.is_switch(setting))
        }

    def steps(self) -> list[Step]:
        return [step for step in Step if step in (Step.PROBE, Step.REVIEW) or self.of(step)]

    def of(self, step: Step) -> list[Setting]:
        return [setting for setting in self.by_key.values() if step_of(setting) is step]

    def is_usual(self, setting: Setting) -> bool:
        """Whether most people need this setting, so that the form shows it without a click."""
        if setting.general_key in _USUAL or setting.key in self._logins:
            return True
        is_at_top = setting.table == setting.part and (setting.is_of_sink or setting.part == "source")
        return is_at_top and (setting.required or self.takes_content(setting))

    def is_switch(self, setting: Setting) -> bool:
        """Whether the setting is an optional table. It gets a checkbox: even empty, it may do something."""
        field = self._fields.get(setting.key)
        return bool(setting.is_table and setting.table and field and field.default is None)

    def takes_content(self, setting: Setting) -> bool:
        """Whether the form takes the file's content and not its path, which could name anybody's secret."""
        return secrecy.names_credential(setting.name)

    def is_sealed(self, setting: Setting) -> bool:
        """Whether a form may only keep or remove it: code to load, or a secret with no `_file` key."""
        has_file = f"{setting.key}_file" in self.form
        return secrecy.names_code(setting.name) or (setting.is_secret and not has_file)

    def conceals(self, setting: Setting, value: Any) -> bool:
        field = self._fields.get(setting.key)
        return secrecy.is_concealed(setting, value, is_private=bool(field and not field.repr))

    def steers(self, setting: Setting, value: Any) -> bool:
        is_after_login = ".".join(setting.general_key.split(".")[:2]) in self._after_login
        return secrecy.steers(setting, value, is_after_login=is_after_login)

    def asked_as(self, key: str) -> str:
        """The key of the question for this key. A secret and its `_file` are one question."""
        secret = self.form.get(key.removesuffix("_file"))
        return secret.key if secret and secret.is_secret else key

    def keys_of(self, setting: Setting) -> set[str]:
        """The keys under which the setting's answer may be stored."""
        return {setting.key, f"{setting.key}_file"} if setting.is_secret else {setting.key}
