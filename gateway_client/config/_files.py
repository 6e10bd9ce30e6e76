"""Reading the small files that people write by hand."""

import tomllib
from pathlib import Path
from typing import Any

from gateway_client.config._errors import ConfigError, SettingError
from gateway_client.config._invisible import invisible_hint


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SettingError(f"{path} is not UTF-8 text", "Save it again as UTF-8.") from None
    except OSError as error:
        raise SettingError(
            f"cannot read {path} ({error.strerror})", "Correct the path, or let this user read the file."
        ) from None


def read_secret(path: Path) -> str:
    secret = read_text(path).strip()
    if not secret:
        raise SettingError(f"{path} is empty", "Put the secret in it.")
    if not secret.isprintable():
        raise SettingError(
            f"{path} holds several lines, or an invisible character",
            "Leave only the secret in it, on one line, saved as UTF-8.",
        )
    return secret


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := read_text(path))
    except SettingError as error:
        raise ConfigError(str(error)) from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path}: not valid TOML: {error}. Write key = value, each key once, with text in straight "
            f"quotes (single ones if it has a backslash), and save the file as UTF-8.{invisible_hint(text)}"
        ) from None
