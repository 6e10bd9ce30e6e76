"""The `[cluster]` table."""

import socket
from typing import Self

from pydantic import Field, field_validator, model_validator

from connectors.contract import needs_extra
from gateway_client.config import ConfigPath, Period, Section, SettingError

_SHORTEST_LEASE = 2.0


class ClusterSettings(Section):
    url_file: ConfigPath | None = None
    """A file with the URL of the PostgreSQL database that replicas share, such as
    `postgresql://USER:PASSWORD@HOST/DATABASE`. It is read again at each connection."""
    lease: Period = 15
    """How long a replica may be silent before the others take over its work."""
    replica: str | None = Field(default=None, min_length=1, max_length=100)
    """What `status` and `trace` call this replica. Default: the machine's name."""

    @property
    def is_used(self) -> bool:
        return self.url_file is not None

    @property
    def label(self) -> str:
        return self.replica or socket.gethostname()

    @field_validator("lease")
    @classmethod
    def _check_lease(cls, lease: float) -> float:
        if lease < _SHORTEST_LEASE:
            raise SettingError("is too short to be renewed in time", 'Write "2s" or more.')
        return lease

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if not self.is_used:
            # `doorstep init` writes every key at its default.
            if self.replica or self.lease != type(self).model_fields["lease"].default:
                raise SettingError("is missing", "Name a file that holds the database's URL.", key="url_file")
            return self
        needs_extra("psycopg", "cluster", key="url_file")
        if not (self.secret("url") or "").startswith(("postgresql://", "postgres://")):
            remedy = "Write postgresql://USER:PASSWORD@HOST/DATABASE, alone and without quotes."
            raise SettingError("is no PostgreSQL URL", remedy, key="url_file")
        return self
