"""The `[source]` table of the s3 source."""

import re
from typing import ClassVar, Self

import httpx
from pydantic import Field, SecretStr, field_validator, model_validator

from connectors.contract import ConfigPath, SettingError, SourceSettings, TlsSettings, Url
from connectors.folders import RemoteSettings


class _Store(SourceSettings):
    bucket: str
    """The bucket's name."""
    endpoint: Url | None = None
    """The address of a store other than AWS's."""
    region: str = "us-east-1"
    """The bucket's region."""
    access_key_id: str
    """The access key's id. Credentials are not looked for anywhere else."""
    secret_access_key: SecretStr | None = None
    """The secret access key."""
    secret_access_key_file: ConfigPath | None = None
    """A file that holds the secret. It is read again each minute."""


class S3Settings(RemoteSettings, _Store):
    has_home: ClassVar[bool] = False

    path: str = "/"
    """The prefix, as a folder: `inbound` stands for the keys that begin with `inbound/`."""
    connections: int = Field(default=64, ge=1, le=256)
    """How many requests may be under way at once."""
    tls: TlsSettings = Field(default_factory=TlsSettings)

    @property
    def location(self) -> str:
        return self.url("s3", self.bucket)

    @field_validator("bucket", "region", "access_key_id")
    @classmethod
    def _check_word(cls, word: str) -> str:
        if not re.fullmatch(r"\w[\w.@+=-]*", word, re.ASCII):
            raise SettingError(
                "has a character that it cannot have", "Give it alone, with no s3://, slash or space."
            )
        return word

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str | None) -> str | None:
        if endpoint and httpx.URL(endpoint).query:
            raise SettingError("cannot have a query", "Give the store's address alone.")
        return endpoint and endpoint.rstrip("/")

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if self.secret("secret_access_key") is None:
            raise SettingError("is missing", "Set it, or secret_access_key_file.", key="secret_access_key")
        return self
