"""The `[source]` keys of a folder on a server."""

import posixpath
import re
from contextlib import suppress
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from connectors.contract import SettingError
from connectors.folders._settings import FolderSettings


def _check_host(host: str) -> str:
    host = host.strip().removeprefix("[").removesuffix("]")
    with suppress(UnicodeError):
        if host.encode("idna") and re.fullmatch(r"[\w.-]+|[0-9A-Fa-f.]*(:[0-9A-Fa-f.]*){2,7}", host):
            return host
    raise SettingError(
        "is not a host's name or address", "Give it alone. The port, login and path have keys of their own."
    )


Host = Annotated[str, AfterValidator(_check_host)]
Port = Annotated[int, Field(ge=1, le=65535)]


class RemoteSettings(FolderSettings):
    has_home: ClassVar[bool] = True
    """Whether a login starts in a folder of its own. If not, every path starts at the top."""

    path: str
    """The folder on the server. Without a leading slash, it starts at the login's own."""
    move_to: str | None = None
    """The folder on the server where `after = "move"` puts files. It is created if its parent exists. A
    template, as in `/archive/{date}/{dir}`."""
    names_are_unique: bool = False
    """Says that no producer writes to a name twice. A server that can neither rename a file nor delete it
    conditionally needs that for `delete` and `move`."""

    def url(self, scheme: str, host: str, *above: str) -> str:
        """The folder's URL, for `location`."""
        path = posixpath.normpath(posixpath.join("/", *above, self.path.lstrip("/")))
        return f"{scheme}://{f'[{host}]' if ':' in host else host}{path}"

    @field_validator("path", "move_to")
    @classmethod
    def _check_path(cls, path: str | None) -> str | None:
        if path is None:
            return None
        if "://" in path or not path.isprintable() or ".." in path.split("/"):
            raise SettingError(
                "is not a folder's path", 'Write one such as "/outbound", with no scheme, host or "..".'
            )
        return posixpath.normpath(re.sub("^/+", "/", path.removeprefix("~/") if cls.has_home else f"/{path}"))

    @model_validator(mode="after")
    def _check_alike(self) -> Self:
        if self.recursive and self.move_to and self.move_to.startswith("/") != self.path.startswith("/"):
            remedy = "Begin both with a slash, or neither, so that the archive can be left out."
            raise SettingError("does not start where path does", remedy, key="move_to")
        return self
