"""Arguments and options that several commands share."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError
from typer.core import TyperOption

from gateway_client.config import Period


def _show_no_type_for_flags() -> None:
    """Hides the `<bool>` that Typer's help shows after each flag. Typer has no option for that."""
    shown = TyperOption.display_type_rich
    TyperOption.display_type_rich = lambda self, ctx: None if self.is_flag else shown(self, ctx)  # type: ignore[method-assign]


_show_no_type_for_flags()


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"doorstep {version('doorstep')}")
        raise typer.Exit


def seconds(text: str) -> float:
    try:
        return TypeAdapter(Period).validate_python(text)
    except ValidationError:
        raise typer.BadParameter('write seconds, or text such as "500ms" or "5m"') from None


Config = Annotated[
    Path | None,
    typer.Argument(
        metavar="CONFIG",
        help="The connector's TOML file. Without one, the environment alone.",
        show_default=False,
    ),
]
RequiredConfig = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="The connector's TOML file.", show_default=False)
]
ConfigOrFolder = Annotated[
    Path | None,
    typer.Argument(
        metavar="CONFIG",
        help="The connector's TOML file, or a folder of them. Without one, the environment alone.",
        show_default=False,
    ),
]
RequiredConfigOrFolder = Annotated[
    Path,
    typer.Argument(
        metavar="CONFIG", help="The connector's TOML file, or a folder of them.", show_default=False
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Timeout = Annotated[
    float, typer.Option(parser=seconds, metavar="DURATION", help="Give up after this long without progress.")
]
Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
]

SinkName = Annotated[
    str | None, typer.Option("--sink", metavar="NAME", help="Only this one of several sinks.")
]
