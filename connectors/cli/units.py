"""`doorstep units`."""

import os
import re
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from connectors.cli.exits import plain_errors
from connectors.runtime.errors import ExitCode, ExitError
from gateway_client import printable

_SHIPPED_COMMAND = re.compile(r"/opt/doorstep/bin/(\S+)")
_HIDDEN_FROM_UNITS = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")


def units(
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write them there, as in /etc/systemd/system. Default: print them."),
    ] = None,
) -> None:
    """Give the systemd units, with the path of this installation in them."""
    programs = Path(sys.argv[0]).resolve().parent
    with plain_errors():
        texts = _units_for(programs)
        if output:
            _write(texts, output)
            print(printable(f"Wrote {len(texts)} units in {output}. Run `systemctl daemon-reload`."))
        else:
            print(*(f"# {name}\n{text}" for name, text in texts.items()), sep="\n", end="")
    for path in (programs, Path(sys.executable).resolve()):
        if any(map(path.is_relative_to, _HIDDEN_FROM_UNITS)):
            remedy = "Install Doorstep in /opt/doorstep with the system's Python, and run this from there."
            print(printable(f"Warning: the units' sandbox cannot reach {path}. {remedy}"), file=sys.stderr)
            break


def _units_for(programs: Path) -> dict[str, str]:
    if re.search(r"""["'\\$]""", str(programs)) or not str(programs).isprintable():
        raise ExitError(
            ExitCode.CONFIG,
            f"systemd cannot run a program in {programs}. Install Doorstep in a path without quotes, "
            "backslashes or dollar signs, such as /opt/doorstep.",
        )

    def command(shipped: re.Match[str]) -> str:
        path = str(programs / shipped[1]).replace("%", "%%")
        return f'"{path}"' if " " in path else path

    files = sorted(resources.files("doorstep_units").iterdir(), key=lambda file: file.name)
    return {file.name: _SHIPPED_COMMAND.sub(command, file.read_text()) for file in files}


def _write(texts: dict[str, str], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_bytes(os.fsencode(text))
    except OSError as error:
        raise ExitError(
            ExitCode.NOT_DONE,
            f"Cannot write {error.filename or folder} ({error.strerror}). Run as root, or choose another "
            "folder with --output.",
        ) from None
