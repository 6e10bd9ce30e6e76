"""`doorstep check` and `doorstep catalog` for BigQuery. Neither runs a query, so both are free."""

from connectors.contract import CatalogEntry, CredentialError, Stage, Verdict, described
from connectors.pull import RefusedError
from connectors.sources.bigquery._client import Client, in_thread
from connectors.sources.bigquery._guard import approve, size_text
from connectors.sources.bigquery._settings import BigQuerySettings
from connectors.sources.bigquery._tables import remote

_LONGEST_CATALOG = 10_000


async def probe(settings: BigQuerySettings) -> list[Stage]:
    reached = Stage("reachable", Verdict.PASSED, settings.endpoint or "")
    try:
        async with Client(settings) as client:
            tables = [await _table(client, name) for name in settings.tables]
    except CredentialError as error:
        return [Stage("credential", Verdict.DENIED, str(error)), Stage("table", Verdict.SKIPPED)]
    except Exception as error:
        failed = Stage("reachable", Verdict.FAILED, described(error))
        return [failed, Stage("credential", Verdict.SKIPPED), Stage("table", Verdict.SKIPPED)]
    return [reached, Stage("credential", Verdict.PASSED), _guard(settings), *tables]


async def catalog(client: Client) -> list[CatalogEntry]:
    api, call_options = client.api, client.call_options
    entries: list[CatalogEntry] = []
    for dataset in await in_thread(
        lambda: list(api.list_datasets(max_results=_LONGEST_CATALOG, **call_options))
    ):
        if (room := _LONGEST_CATALOG - len(entries)) > 0:
            entries += await _in_dataset(client, dataset.dataset_id, room)
    return entries


async def _in_dataset(client: Client, dataset: str, most: int) -> list[CatalogEntry]:
    try:
        tables = await in_thread(lambda: list(client.api.list_tables(dataset, most, **client.call_options)))
    except RefusedError as error:
        return [CatalogEntry("dataset", dataset, obstacle=str(error))]
    return [
        CatalogEntry(
            (table.table_type or "table").lower().replace("_", " "),
            f"{dataset}.{table.table_id}",
            title=table.friendly_name or "",
        )
        for table in tables
    ]


def _guard(settings: BigQuerySettings) -> Stage:
    if cap := settings.max_bytes_per_materialize:
        return Stage("guard", Verdict.PASSED, f"a query may scan {size_text(cap)}")
    return Stage(
        "guard", Verdict.WARNING, "a query may cost any amount", "Set source.max_bytes_per_materialize."
    )


async def _table(client: Client, name: str) -> Stage:
    try:
        if sql := client.settings.tables[name].sql:
            estimate = (await approve(client, sql)).estimate
            detail = "has no estimate" if estimate is None else f"would scan {size_text(estimate)}"
        else:
            await remote(client, name)
            detail = "exists, and stays in BigQuery"
    except RefusedError as error:
        return Stage("table", Verdict.FAILED, f"{name}: {error}")
    return Stage("table", Verdict.PASSED, f"{name}: {detail}")
