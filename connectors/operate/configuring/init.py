"""`doorstep init`: a draft becomes a commented config, and a private file for each secret."""

import os
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from connectors.operate.checking.owners import Ownership
from connectors.operate.configuring.draft import Draft
from connectors.operate.describing.form import Setting
from connectors.operate.describing.toml_text import toml_key, toml_table, toml_value
from gateway_client import printable
from gateway_client.config import ConfigError

_WIDTH = 100
_OPENING = (
    "A Doorstep connector. A commented-out setting shows its default, if it has one. To use it, "
    "uncomment its table's [header] too. Relative paths start at this file's folder. The environment "
    "overrides any setting: DOORSTEP_DOOR__URL is url under [door]."
)


def check_place(config: Path) -> None:
    """Checks that the config can be written, before any question is asked."""
    if os.path.isdir(config):
        raise ConfigError(f"{config} is a folder. Name the file, such as {config / 'orders.toml'}.")
    if not (os.path.isdir(config.parent) and os.access(config.parent, os.W_OK)):
        raise ConfigError(
            f"cannot write in {config.parent}. Create that folder, or let this user write in it."
        )


def in_the_way(draft: Draft) -> list[Path]:
    return [path for path in _files(draft) if os.path.lexists(path)]


def write(draft: Draft, *, overwrite: bool = False) -> list[Path]:
    """Writes nothing unless the draft is valid. Each file appears whole, and the config last."""
    draft.validate()
    if not overwrite and (existing := in_the_way(draft)):
        raise ConfigError(*(f"{path} exists. Choose another name, or add --force." for path in existing))
    files = _files(draft)
    try:
        for path, text in files.items():
            put(path, text) if path == draft.path else put_secret(path, text)
    except OSError as error:
        raise ConfigError(f"cannot write {path} ({error.strerror}). Mend that, and run it again.") from None
    return list(files)


def config_text(draft: Draft, secret_files: Mapping[str, str]) -> str:
    values: dict[str, Any] = draft.values | dict(secret_files)
    sinks = draft.chosen_sinks
    settings = [setting for setting in draft.form.values() if not setting.is_of_sink or setting.part in sinks]
    blocks, rows = [_comment(_OPENING)], []
    # Top-level keys come first: in TOML they must precede every table's header.
    for setting in sorted(settings, key=lambda setting: bool(setting.table or setting.is_table)):
        if setting.is_table and setting.key == setting.part:
            # TOML allows a header only once, so an empty table would break a block that is pasted in.
            is_used = setting.is_of_sink or any(key.startswith(f"{setting.key}.") for key in values)
            blocks.append(f"[{setting.key}]" if is_used else f"# [{setting.key}]")
        elif setting.has_rows and values.get(setting.key):
            rows += [toml_table(f"[[{setting.key}]]", row) for row in values[setting.key]]
        elif f"{setting.key}_file" not in draft.form or not setting.is_secret:
            # Write no inline table if it has keys below it, since TOML cannot extend one.
            has_keys = any(key.startswith(f"{setting.key}.") for key in values)
            blocks.append("\n".join(_lines(setting, None if has_keys else values.get(setting.key))))
    return "\n\n".join(filter(None, blocks)) + "\n" + "".join(rows)


def put_secret(path: Path, text: str, *, replace: bool = True, like: Ownership | None = None) -> None:
    for folder in (path.parent.parent, path.parent):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
            if like:
                like.for_folder().give(folder)
    put(path, text, mode=0o600, replace=replace, like=like)


def put(
    path: Path, text: str, *, mode: int = 0o666, replace: bool = True, like: Ownership | None = None
) -> None:
    """Writes a file atomically, so that it neither inherits an old file's mode nor follows a link."""
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        staged = Path(folder, "new")
        staged.touch(mode)
        with staged.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if like:
            like.give(staged)
        staged.replace(path) if replace else path.hardlink_to(staged)


def _lines(setting: Setting, value: Any) -> Iterator[str]:
    key = toml_key(*setting.key.removeprefix(f"{setting.part}.").split("."))
    if setting.meaning:
        has_choices = "enum" in setting.schema and setting.key != "source.type"
        yield _comment(f"{setting.meaning} Write {setting.kind}." if has_choices else setting.meaning)
    if value and isinstance(value, dict):
        yield from (
            f"{key}.{toml_key(name)} = {toml_value(entry, multiline=True)}" for name, entry in value.items()
        )
    elif value is not None:
        yield f"{key} = {toml_value(value)}"
    elif not setting.is_table:
        yield f"# {key} =" if setting.default is None else f"# {key} = {toml_value(setting.default)}"


def _comment(text: str) -> str:
    return textwrap.fill(
        printable(text), _WIDTH, initial_indent="## ", subsequent_indent="## ", break_on_hyphens=False
    )


def _files(draft: Draft) -> dict[Path, str]:
    names = {f"{key}_file": _secret_file(draft, key) for key in draft.secrets}
    secrets = {draft.path.parent / names[f"{key}_file"]: f"{text}\n" for key, text in draft.secrets.items()}
    return secrets | {draft.path: config_text(draft, names)}


def _secret_file(draft: Draft, key: str) -> str:
    """A secret's path, relative to the config: where the systemd units look for credentials."""
    name = draft.form[key].name
    is_unique = sum(draft.form[other].name == name for other in draft.secrets) == 1
    return f"secrets/{draft.path.stem}/{name if is_unique else key}"
