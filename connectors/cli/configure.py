"""Commands that write and explain configs."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from connectors.cli import asking
from connectors.cli.exits import plain_errors
from connectors.cli.options import AsJson, Config
from connectors.cli.output import print_json, table
from connectors.contract import entity_schema, printable
from connectors.operate.configuring import init as writing
from connectors.operate.configuring.draft import Draft
from connectors.operate.configuring.source_types import source_type, source_types
from connectors.operate.describing.effective import in_effect
from connectors.operate.describing.reference import reference
from connectors.operate.describing.schema import any_type_schema, config_schema, model_schema
from connectors.operate.describing.toml_text import toml_value
from gateway_client.config import ConfigError

config_app = typer.Typer(no_args_is_help=True, help="See what a config comes to.")

_TYPE_HELP = "A source's type, as `doorstep types` lists them."


def init(
    name: Annotated[str, typer.Argument(metavar="TYPE", help=_TYPE_HELP)],
    config: Annotated[
        Path | None, typer.Argument(metavar="CONFIG", help="The file to write. Default: TYPE.toml.")
    ] = None,
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as door.flow=orders. Repeatable."),
    ] = None,
    secrets: Annotated[
        list[str] | None,
        typer.Option(
            "--secret",
            metavar="KEY",
            help="A secret, such as door.token, to read as a line from standard input. Repeatable.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write a commented config. On a terminal, it asks for whatever the flags leave open."""
    config = config or Path(f"{name}.toml")
    with plain_errors(config):
        _require_usable(name)
        writing.check_place(config)
        draft = Draft(name, config)
        for key, equals, text in (value.partition("=") for value in values or ()):
            if not equals:
                raise ConfigError("--set takes KEY=VALUE, with no space around the equals sign.")
            draft.add(key.strip(), text)
        if any("=" in key for key in secrets or ()):
            raise ConfigError("--secret takes the key alone. Give the secret on standard input.")
        wanted = [draft.secret(key) for key in secrets or ()]
        if sys.stdin.isatty():
            force = asking.interview(draft, wanted, may_overwrite=force)
        else:
            asking.read_secrets(draft, wanted)
            _explain_missing(draft)
        written = writing.write(draft, overwrite=force)
    for path in written:
        print(printable(f"Wrote {path}"))
    print(printable(f"Next: doorstep check {shlex.quote(str(config))}"))


def types(as_json: AsJson = False) -> None:
    """List the types of source that are installed."""
    found = source_types()
    if as_json:
        print_json(list(map(asdict, found)))
    else:
        print(table(("TYPE", "READS"), [(t.type, t.title or f"unusable: {t.trouble}") for t in found]))


def schema(
    name: Annotated[str | None, typer.Argument(metavar="TYPE", help=f"{_TYPE_HELP} Default: all.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a reference page instead.")] = False,
    local_door: Annotated[bool, typer.Option("--local-door", help="For the local door's config.")] = False,
    entity: Annotated[bool, typer.Option("--entity", help="For what an API source sends.")] = False,
) -> None:
    """Print a config's JSON Schema, for an editor."""
    if (local_door or entity) and (name or markdown or local_door == entity):
        raise typer.BadParameter(
            f"--{'local-door' if local_door else 'entity'} takes no TYPE and no other option"
        )
    if entity:
        return print_json(entity_schema())
    if local_door:
        from gateway_client.local_door import LocalDoorSettings

        return print_json(model_schema(LocalDoorSettings))
    with plain_errors():
        names = [_require_usable(name)] if name else _usable_types()
    if markdown:
        return print(reference(names))
    return print_json(config_schema(name) if name else any_type_schema(names))


@config_app.command()
def show(config: Config = None, as_json: AsJson = False) -> None:
    """Show each setting in effect and where it comes from. Secrets are masked."""
    with plain_errors(config):
        settings = in_effect(config)
    if as_json:
        return print_json(list(map(asdict, settings)))
    rows = [
        (
            s.key,
            f"${s.variable}" if s.variable else s.file or s.origin,
            "-" if s.value is None else toml_value(s.value),
        )
        for s in settings
    ]
    return print(table(("SETTING", "FROM", "VALUE"), rows))


def _require_usable(name: str) -> str:
    if trouble := source_type(name).trouble:
        raise ConfigError(trouble)
    return name


def _usable_types() -> list[str]:
    found = source_types()
    for broken in (each for each in found if each.trouble):
        print(printable(f"Left out: {broken.trouble}"), file=sys.stderr)
    return [each.type for each in found if not each.trouble]


def _explain_missing(draft: Draft) -> None:
    """Adds a remedy to validation errors, which speak of a file: there is none yet, so name the flags."""
    try:
        draft.validate()
    except ConfigError as error:
        flags = "Nothing was written. Use --set KEY=VALUE and --secret KEY, or run it on a terminal."
        raise ConfigError(str(error), flags) from None
