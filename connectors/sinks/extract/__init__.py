"""An extract as a sink. DuckDB is imported only when one is built."""

import os

from connectors.contract import LONGEST_NAME, Log, SettingError, Sink, SinkManifest, SinkSetup, register_sink
from connectors.sinks.extract.settings import NAME_CLASH_REMEDY, ExtractSettings

_Setup = SinkSetup[ExtractSettings]


def _build(setup: _Setup, log: Log) -> Sink:
    from connectors.sinks.extract.sink import ExtractSink

    return ExtractSink(setup.settings, setup.connector, setup.source, setup.scratch, log, setup.key)


def _check_names(setup: _Setup) -> None:
    from connectors.extracts.names import is_source_name, usable_source_name

    name, prefix = setup.connector, setup.settings.prefix or ""
    if not is_source_name(name):
        remedy = f'Set name = "{usable_source_name(name)}" at the top of the config.'
        raise SettingError(f"an extract named {name!r} would be ignored by its reader", remedy, key="name")
    for table in setup.source.table_names:
        if len(prefix + table) > LONGEST_NAME:
            raise SettingError(
                f"with {setup.key}.prefix, {table!r} has over {LONGEST_NAME} characters",
                f'Use "{table[: LONGEST_NAME - len(prefix)]}".',
                key="source.tables",
            )


def _clash(ours: _Setup, theirs: _Setup, whose: str) -> SettingError | None:
    if os.path.realpath(ours.settings.dir) != os.path.realpath(theirs.settings.dir):
        return None
    if ours.connector == theirs.connector and ours.key != theirs.key:
        return SettingError(
            f"{whose} writes the same extract", "Choose another folder.", key=f"{ours.key}.dir"
        )
    if both := ", ".join(sorted(_tables(ours) & _tables(theirs))):
        cause = f"{whose} publishes {both} too, and a reader shows only one table of a name"
        return SettingError(cause, ours.reworded(NAME_CLASH_REMEDY), key=f"{ours.key}.dir")
    return None


def _tables(setup: _Setup) -> set[str]:
    from connectors.sinks.extract.sink import layout_of

    return set(layout_of(setup.settings, setup.connector, setup.source).tables)


register_sink(
    SinkManifest(
        "extract",
        "DuckDB extract",
        ExtractSettings,
        _build,
        takes_tables=True,
        outage="extract unwritable",
        check=_check_names,
        clash=_clash,
    )
)
