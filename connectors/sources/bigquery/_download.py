"""A finished job's rows into a Parquet file, with one page in memory at a time."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa  # type: ignore[import-untyped]
from google.cloud import bigquery
from google.cloud.bigquery.table import RowIterator
from pyarrow import parquet

from connectors.pull import TransientError
from connectors.sources.bigquery._client import Client, in_thread
from connectors.sources.bigquery._types import arrow_schema, lossless

_ROWS_IN_A_PAGE = 50_000
"""BigQuery also ends a page at about 10 MB."""


async def download(client: Client, job: bigquery.QueryJob, path: Path) -> None:
    result = await in_thread(lambda: job.result(page_size=1, job_retry=None, **client.call_options))
    fields = [lossless(field) for field in result.schema]
    schema = arrow_schema(fields)
    # Repeat the client's requests with lossless fields: its own would round the numbers inside JSON.
    pages = RowIterator(
        client.api,
        result.api_request,
        result.path,
        fields,
        page_size=_ROWS_IN_A_PAGE,
        extra_params=result.extra_params,
    ).pages
    count = 0
    with parquet.ParquetWriter(path, schema) as file:
        while (batch := await in_thread(lambda: _batch(next(pages, None), schema))) is not None:
            file.write_batch(batch)
            count += batch.num_rows
    if count != result.total_rows:
        raise TransientError(f"BigQuery sent {count} of the result's {result.total_rows} rows")


def _batch(page: Iterable[bigquery.Row] | None, schema: pa.Schema) -> pa.RecordBatch | None:
    if page is None:
        return None
    rows = list(page)
    columns = [pa.array([row[index] for row in rows], field.type) for index, field in enumerate(schema)]
    return pa.record_batch(columns, schema=schema)
