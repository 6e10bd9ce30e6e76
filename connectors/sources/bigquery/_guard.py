"""The cost guard. It fails closed: a query runs only after a dry run has shown it to be within the cap."""

from typing import NamedTuple

from google.cloud import bigquery
from pydantic import ByteSize

from connectors.pull import RefusedError
from connectors.sources.bigquery._client import Client, in_thread
from connectors.sources.bigquery._errors import failure


class Approval(NamedTuple):
    sql: str
    location: str | None
    estimate: int | None
    """The bytes that the query would scan. None only if there is no cap."""


def size_text(count: int) -> str:
    return f"{ByteSize(count).human_readable()} ({count} bytes)"


async def approve(client: Client, sql: str) -> Approval:
    # A cached result is estimated at zero bytes, but may have expired by the real run.
    config = bigquery.QueryJobConfig(dry_run=True, use_query_cache=False, use_legacy_sql=False)
    trial = await in_thread(lambda: client.api.query(sql, config, job_retry=None, **client.call_options))
    if trial.error_result:
        raise failure(trial.error_result)
    if trial.statement_type != "SELECT":
        kind = trial.statement_type or "unknown"
        raise RefusedError(f"its statement type is {kind}, so it was not run. Write exactly one SELECT")
    estimate = _estimate(trial)
    if cap := client.settings.max_bytes_per_materialize:
        if estimate is None:
            raise RefusedError(
                "its dry run gave no estimate, so it was not run. To run it whatever it costs, set "
                "source.max_bytes_per_materialize to 0"
            )
        if estimate > cap:
            raise RefusedError(
                f"it would scan {size_text(estimate)}, over the limit of {size_text(cap)}, so it was not "
                "run. Select fewer columns or partitions, or raise source.max_bytes_per_materialize"
            )
    return Approval(sql, trial.location, estimate)


def _estimate(trial: bigquery.QueryJob) -> int | None:
    try:
        estimate: int | None = trial.total_bytes_processed
    except (TypeError, ValueError):
        return None
    return estimate if estimate is not None and estimate >= 0 else None
