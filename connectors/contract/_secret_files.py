"""Adds a setting `x_file` for each secret `x` of a source, unless the source declares one itself."""

from copy import copy
from typing import Any, ClassVar, Self

from pydantic import Field, SecretStr, model_validator
from pydantic.fields import FieldInfo

from gateway_client.config import ConfigPath, Section, SettingError

_OPTIONAL_PATH: Any = ConfigPath | None


class WithSecretFiles(Section):
    """Reads `x_file` into `x` at the start, since a plugin's code may use only `x`."""

    _secrets_given_files: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        fields = cls.model_fields
        cls._secrets_given_files = tuple(
            key
            for key, field in fields.items()
            if field.annotation in (SecretStr, SecretStr | None)
            and (field.is_required() or field.default is None)
            and f"{key}_file" not in fields
        )
        for key in cls._secrets_given_files:
            # Make the secret optional: its file may replace it. `_read_secret_files` requires one of them.
            fields[key] = copy(fields[key])
            fields[key].default, fields[key].validate_default = None, False
            file = Field(default=None, description=f"A file that holds `{key}`.")
            fields[f"{key}_file"] = FieldInfo.from_annotated_attribute(_OPTIONAL_PATH, file)

    @model_validator(mode="after")
    def _read_secret_files(self) -> Self:
        for key in self._secrets_given_files:
            if getattr(self, f"{key}_file", None):
                if key in self.model_fields_set:
                    raise SettingError(f"is set together with {key}_file", "Remove one of the two.", key=key)
                vars(self)[key] = SecretStr(self.secret(key) or "")
            elif getattr(self, key) is None and type(self).model_fields[key].annotation is SecretStr:
                raise SettingError("is missing", f"Set it, or {key}_file.", key=key)
        return self
