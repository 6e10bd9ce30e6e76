"""The two shapes of a table: left in BigQuery, or downloaded."""

from pathlib import Path

from connectors.contract import Attach, Column, Log, ParquetFiles, RemoteCall, RemoteTable, Table
from connectors.sources.bigquery._client import Client, in_thread
from connectors.sources.bigquery._download import download
from connectors.sources.bigquery._guard import approve
from connectors.sources.bigquery._job import Job


async def remote(client: Client, name: str) -> Table:
    wanted, own_project = client.settings.tables[name], client.settings.project
    project, dataset, table = wanted.remote_id(own_project)
    full_id = f"{project}.{dataset}.{table}"
    found = await in_thread(lambda: client.api.get_table(full_id, **client.call_options))
    attach = Attach("bigquery", f"project={own_project}")
    # An attached catalog has one project's stored tables. Views and the rest can only be read by a query.
    rows = (
        RemoteTable(attach, dataset, table)
        if found.table_type == "TABLE" and project == own_project
        else RemoteCall(attach, "bigquery_query", [own_project, f"SELECT * FROM `{full_id}`"])
    )
    return Table(name, rows, query_mode="remote", description=wanted.description or found.description or "")


async def materialized(client: Client, name: str, sql: str, folder: Path, log: Log) -> Table:
    wanted, path = client.settings.tables[name], folder / "result.parquet"
    job = await Job(client, await approve(client, sql), log).run()
    log.info("queried", table=name, job=job.job_id, bytes_billed=job.total_bytes_billed)
    await download(client, job, path)
    return Table(
        name,
        ParquetFiles([path]),
        columns=[Column(*column) for column in wanted.columns.items()],
        query_mode=wanted.query_mode,
        description=wanted.description,
    )
