"""File ownership for commands run as root, so that the daemon's own user can still read its secrets."""

import os
import pwd
import stat
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from connectors.contract import Stage, Verdict
from connectors.operate.describing.secrecy import names_credential
from connectors.runtime.service import CONFIGS
from connectors.runtime.settings import Settings

_DEADLINE = 5.0


class Ownership(NamedTuple):
    uid: int
    gid: int
    mode: int

    @classmethod
    def of(cls, path: Path) -> Self:
        found = path.stat()
        return cls(found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode))

    def for_folder(self) -> "Ownership":
        return self._replace(mode=0o750 if self.mode & stat.S_IRGRP else 0o700)

    def give(self, path: Path) -> None:
        """Applies this ownership to `path`. Never follows a link, which the folder's owner could have
        planted.
        """
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            os.fchmod(file, self.mode)
            with suppress(PermissionError):
                os.fchown(file, self.uid, self.gid)
        finally:
            os.close(file)


def runs_under_systemd(config: Path) -> bool:
    """Whether the config is a unit's. systemd then reads its secrets as root, and gives the daemon copies."""
    return os.path.realpath(config.parent) == os.path.realpath(CONFIGS)


def for_new_secret(config: Path, state: Path, secrets: Iterable[Path]) -> Ownership | None:
    """The ownership for a new secret: that of the daemon's state, else of its other secrets or its config."""
    if os.geteuid() != 0:
        return None
    is_unit, private = runs_under_systemd(config), stat.S_IRUSR | stat.S_IWUSR
    for found in _ownerships([] if is_unit else [state]):
        if found.uid:
            return found._replace(mode=private)
    for found in _ownerships(secrets):
        group_may_read = found.mode & stat.S_IRGRP if found.gid else 0
        if found.uid or group_may_read:
            return found._replace(mode=private | group_may_read)
    owners = (found for found in _ownerships([] if is_unit else [config, config.parent]) if found.uid)
    return next((found._replace(mode=private) for found in owners), None)


def let_in(folder: Path, user: Ownership) -> None:
    """Opens the way to `secrets/NAME`, which an earlier save may have made for root or for another user.

    A folder is changed only if all that it holds is private by its own mode, so that nothing is exposed.
    """
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, shared := os.open(folder.parent, flags))
        stack.callback(os.close, own := os.open(folder.name, flags, dir_fd=shared))
        if (found := os.fstat(own)).st_uid == 0 and _is_private(found) and _holds_only_private(own):
            os.fchown(own, user.uid, user.gid)
            os.fchmod(own, user.for_folder().mode)
        found = os.fstat(shared)
        if found.st_uid != user.uid and _is_private(found) and _holds_only_private(shared):
            os.fchmod(shared, stat.S_IMODE(found.st_mode) | stat.S_IXGRP | stat.S_IXOTH)


def _is_private(found: os.stat_result) -> bool:
    return not found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _holds_only_private(folder: int) -> bool:
    return all(_is_private(os.lstat(name, dir_fd=folder)) for name in os.listdir(folder))


def unreadable_secrets(settings: Settings) -> list[Stage]:
    """When run as root, finds the secrets that the owner of the state directory cannot read."""
    config, user = settings.config_file, next(_ownerships([settings.state_path]), None)
    if os.geteuid() != 0 or not (config and user and user.uid) or runs_under_systemd(config):
        return []
    name, groups = str(user.uid), [user.gid]
    with suppress(KeyError):
        account = pwd.getpwuid(user.uid)
        name, groups = account.pw_name, os.getgrouplist(account.pw_name, account.pw_gid)

    def remedy(path: Path) -> str:
        closed = (each for each in reversed(path.resolve().parents) if not _may("-x", each, user.uid, groups))
        folder = next(closed, None)
        return f"Let {name} into the folder {folder}." if folder else f"Give that file to {name}."

    return [
        Stage("secrets", Verdict.FAILED, f"the daemon's user, {name}, cannot read {path}", remedy(path))
        for path in dict.fromkeys(_secrets_of(settings))
        if not _may("-r", path, user.uid, groups)
    ]


def _ownerships(paths: Iterable[Path]) -> Iterator[Ownership]:
    for path in paths:
        with suppress(OSError):
            yield Ownership.of(path)


def _secrets_of(table: BaseModel) -> Iterator[Path]:
    for name, value in table:
        if isinstance(value, BaseModel):
            yield from _secrets_of(value)
        elif isinstance(value, Path) and names_credential(name):
            yield value.absolute()


def _may(test: str, path: Path, uid: int, groups: list[int]) -> bool:
    """Tests access as that user, since only the kernel knows about ACLs. True if the test cannot be run."""
    with suppress(OSError, subprocess.TimeoutExpired):
        argv = ["/bin/sh", "-c", f'test {test} "$0"', str(path)]
        asked = subprocess.run(
            argv, user=uid, group=groups[0], extra_groups=groups, env={}, timeout=_DEADLINE
        )
        return asked.returncode == 0
    return True
