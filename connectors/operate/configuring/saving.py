"""Saves a proposal. Secrets go in new files, so renaming the config into place commits everything."""

import os
import shlex
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from connectors.operate.checking import owners
from connectors.operate.configuring import init
from connectors.operate.configuring.proposal import Proposal
from connectors.operate.configuring.toml_edit import edited
from connectors.operate.describing import secrecy
from gateway_client.config import ConfigError, read_toml

_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Saved:
    written: list[Path]
    """Empty if nothing was changed."""
    unused: list[Path]
    """Secrets' files that the config no longer names. A running daemon reads them until it reloads."""


def save(proposal: Proposal) -> Saved:
    config, folder = proposal.path, proposal.path.parent
    with proposal.settings() as settings:
        state = settings.state_path
    if not proposal.has_changes:
        return Saved([], [])
    try:
        with _one_at_a_time, ExitStack() as undo:
            _check_unchanged(proposal)
            before = _credentials_of(config) if proposal.original else set()
            files = {}
            for key, content in proposal.private_files().items():
                files[key] = _free_name(config, proposal.form[key].name.removesuffix("_file"))
                replaced = [folder / text for _, text in secrecy.texts_in(proposal.stored.get(key))]
                like = owners.for_new_secret(config, state, [*replaced, *sorted(before)])
                init.put_secret(folder / files[key], content, replace=False, like=like)
                undo.callback(os.unlink, folder / files[key])
                if like and not owners.runs_under_systemd(config):
                    owners.let_in((folder / files[key]).parent, like)
            _write_config(proposal, files)
            undo.pop_all()
    except OSError as error:
        raise ConfigError(
            f"cannot write {config} or its secrets ({error.strerror}). Let this user write in {folder}, "
            "and save again."
        ) from None
    return Saved(
        [config, *(folder / name for name in files.values())], sorted(before - _credentials_of(config))
    )


def start_command(config: Path) -> str:
    if owners.runs_under_systemd(config):
        return shlex.join(["systemctl", "enable", "--now", f"doorstep@{config.stem}"])
    return shlex.join(["doorstep", "run", str(config)])


def _write_config(proposal: Proposal, files: dict[str, str]) -> None:
    if proposal.original is None:
        init.put(proposal.path, init.config_text(proposal, files), replace=False)
        return
    text = edited(proposal.original.decode(), proposal.changes(files))
    target = proposal.path.resolve()
    _check_unchanged(proposal)  # Once more, since syncing the secrets takes a while.
    init.put(target, text, mode=0o600, like=owners.Ownership.of(target))


def _check_unchanged(proposal: Proposal) -> None:
    config = proposal.path
    if (config.read_bytes() if os.path.exists(config) else None) != proposal.original:
        raise ConfigError(
            f"{config} has changed since this form was opened. Nothing was written: begin again."
        )


def _free_name(config: Path, name: str) -> str:
    """An unused path for a secret, in the folder where the systemd units look for credentials."""
    names = (f"secrets/{config.stem}/{name}{f'-{number}' * (number > 1)}" for number in count(1))
    return next(name for name in names if not os.path.lexists(config.parent / name))


def _credentials_of(config: Path) -> set[Path]:
    return {config.parent / text for _, text in secrecy.credentials_named(read_toml(config))}
