"""The settings that every API source has."""

from typing import Literal, Self

from pydantic import (
    ByteSize,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from connectors.contract import (
    Authority,
    ConfigPath,
    Duration,
    Moment,
    Period,
    Section,
    SettingError,
    Size,
    TextList,
    TlsSettings,
    Url,
    needs_extra,
)
from connectors.pull._schedule import ScheduledSettings
from gateway_client.config import check_proxy

_SHORTEST_PATH_SECRET = 24


def check_token(settings: Section) -> None:
    """Raises unless `token` or `token_file` gives a token that a header can carry."""
    if (token := settings.secret("token")) is None:
        raise SettingError("is missing", "Set it, or token_file.", key="token")
    if not token.isascii() or " " in token:
        raise SettingError(
            "the token has a space or a character outside ASCII",
            'Give the token alone, with no "Bearer", label or comment.',
            key=settings.secret_setting("token"),
        )


class ScopeSettings(Section):
    allow: TextList = Field(default=[])
    """Globs of the names or ids to read, as `doorstep catalog` lists them. By default, all."""
    deny: TextList = Field(default=[])
    """Globs of the names or ids to ignore, even if they are allowed."""


class CollectSettings(Section):
    comments: bool = True
    """Whether an entity carries its comments or replies."""
    attachments: bool = True
    """Whether an entity carries the names and addresses of its attachments."""


class LimiterSettings(Section):
    rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Requests a second to start at; on Atlassian Cloud, points. Default: the source's own figure."""
    dir: ConfigPath | None = None
    """A folder through which daemons share their budgets. Default: `/dev/shm`."""
    redis: SecretStr | None = None
    """The URL of a Redis, through which daemons on several hosts share their budgets."""
    redis_file: ConfigPath | None = None
    """A file that holds that URL."""

    @model_validator(mode="after")
    def _check_redis(self) -> Self:
        if url := self.secret("redis"):
            key = self.secret_setting("redis")
            if not url.startswith(("redis://", "rediss://", "unix://")):
                raise SettingError("is not a Redis URL", 'Write it as "redis://host:6379/0".', key=key)
            needs_extra("redis", "redis", key=key)
        return self


class NetworkSettings(Section):
    timeout: Period = 60
    """The deadline for a request to the source."""
    proxy: SecretStr | None = None
    """The URL of an HTTP proxy. Proxy variables in the environment are ignored."""
    proxy_file: ConfigPath | None = None
    """A file that holds the proxy's URL."""

    @model_validator(mode="after")
    def _check_proxy(self) -> Self:
        check_proxy(self)
        return self


class WebhookSettings(Section):
    current_secret: SecretStr | None = None
    """The secret that the sender has."""
    current_secret_file: ConfigPath | None = None
    """A file that holds the current secret. It is read at each call."""
    previous_secret: SecretStr | None = None
    """A second secret that is accepted during a rotation."""
    previous_secret_file: ConfigPath | None = None
    """A file that holds the previous secret."""
    proof: Literal["header", "path"] = "header"
    """The source's own signature or token; or, for a sender with neither, the path `/webhook/SECRET`."""
    max_size: Size = ByteSize(2 * 1024 * 1024)
    """The largest body, such as `"2MiB"`."""
    max_rate: float = Field(default=50, gt=0, allow_inf_nan=False)
    """Genuine calls a second, with a burst of ten seconds' worth."""

    def secrets(self) -> list[str]:
        return [secret for key in ("current_secret", "previous_secret") if (secret := self.secret(key))]

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if self.secret("current_secret") is None:
            raise SettingError("is missing", "Set it, or current_secret_file.", key="current_secret")
        if self.proof == "path" and min(map(len, self.secrets())) < _SHORTEST_PATH_SECRET:
            remedy = f"Use {_SHORTEST_PATH_SECRET} characters or more: `openssl rand -hex 32`."
            raise SettingError("could be guessed", remedy, key=self.secret_setting("current_secret"))
        return self


class ApiSettings(ScheduledSettings):
    url: Url
    """The site's address."""
    token: SecretStr | None = None
    """The token to read with."""
    token_file: ConfigPath | None = None
    """A file that holds the token. It is read at each request."""
    include_restricted: bool = False
    """Whether restricted content goes too, marked as such."""
    authority: Authority | None = None
    """How far a reader should trust these entities. Default: the source's own."""
    since: Moment | None = None
    """The first run goes back to this date, in UTC unless it has an offset. By default, all the way."""
    overlap: Duration = 600
    """How far each run looks behind its cursor, for changes that a search index showed late."""
    sweep_interval: Period = 86400
    """How often all ids are listed, to find deletions and silent changes."""
    max_loss: float = Field(default=0.2, ge=0, le=1)
    """The largest share of a container that a sweep may delete, or of all entities that lost containers may.
    Deleting up to 10 is always allowed.
    """
    scope: ScopeSettings = Field(default_factory=ScopeSettings)
    collect: CollectSettings = Field(default_factory=CollectSettings)
    limiter: LimiterSettings = Field(default_factory=LimiterSettings)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    tls: TlsSettings = Field(default_factory=TlsSettings)
    webhook: WebhookSettings | None = None
    """Takes webhooks at `/webhook` on `http.listen`."""

    @property
    def needs_listener(self) -> bool:
        return self.webhook is not None

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if "?" in url or "#" in url:
            raise SettingError("cannot have a query", "Give the site's address alone.")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _check_token(self) -> Self:
        check_token(self)
        return self
