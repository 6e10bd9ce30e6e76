"""How `doorstep init` gets its answers: by asking on a terminal, or from a pipe."""

import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from connectors.contract import SettingError, printable
from connectors.operate.configuring.draft import Draft
from connectors.operate.configuring.init import in_the_way
from connectors.operate.describing.form import Setting
from gateway_client.config import ConfigError

_MOST_SECRET_BYTES = 1024 * 1024


def interview(draft: Draft, secrets: Sequence[Setting], *, may_overwrite: bool) -> bool:
    """Asks until the draft is valid, and returns whether existing files may be replaced."""
    agreed = [] if may_overwrite else _confirm(in_the_way(draft))
    for secret in secrets:
        _ask(draft, secret, None)
    if draft.mistakes():
        typer.echo("Enter alone leaves a setting out. Nothing is written before the last answer.")
        while question := draft.next_question():
            _ask(draft, *question)
    if not may_overwrite:
        agreed += _confirm([path for path in in_the_way(draft) if path not in agreed])
    return may_overwrite or bool(agreed)


def read_secrets(draft: Draft, secrets: Sequence[Setting]) -> None:
    if not secrets:
        return
    data = sys.stdin.buffer.read(_MOST_SECRET_BYTES)
    try:
        lines = [line for line in data.decode("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise ConfigError("Standard input is not UTF-8 text. Give the secrets as that.") from None
    if len(lines) != len(secrets) or len(data) == _MOST_SECRET_BYTES:
        keys = ", then ".join(secret.key for secret in secrets)
        raise ConfigError(f"Standard input has {len(lines)} line(s). Give one for each secret: {keys}.")
    for secret, line in zip(secrets, lines, strict=True):
        draft.answer(secret, line)


def _ask(draft: Draft, setting: Setting, mistake: SettingError | None) -> None:
    if mistake:
        typer.secho(printable(f"{setting.key}: {mistake}"), fg="red")
    else:
        typer.secho(f"\n{printable(setting.meaning)}", dim=True)
    kind = "not shown" if setting.is_secret else setting.kind
    prompt = f"{setting.key} [{kind}]"
    draft.answer(setting, typer.prompt(prompt, default="", show_default=False, hide_input=setting.is_secret))


def _confirm(paths: list[Path]) -> list[Path]:
    for path in paths:
        typer.confirm(printable(f"{path} exists. Replace it?"), abort=True)
    return paths
