"""Measures extracts: a large export beside DuckDB's own COPY, and how soon a webhook shows in a query."""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb
import httpx

from benchmarks.usage import run_to_end
from connectors.contract import sql_text
from rig.apis import JiraCloud
from rig.daemon import Daemon
from rig.extract import Extract
from rig.keboola import Keboola
from rig.process import Process
from rig.waiting import wait_until

_SLICES = 8
_COLUMNS = {
    "id": ("INTEGER", "BIGINT", "n"),
    "customer": ("INTEGER", "BIGINT", "hash(n) % 500000"),
    "placed": ("TIMESTAMP", "TIMESTAMP", "TIMESTAMP '2020-01-01' + to_seconds(n * 17)"),
    "due": ("DATE", "DATE", "DATE '2020-01-01' + (hash(n, 1) % 2000)::INT"),
    "total": ("NUMERIC(12,2)", "DECIMAL(12,2)", "(hash(n, 2) % 1000000 / 100)::DECIMAL(12,2)"),
    "paid": ("BOOLEAN", "BOOLEAN", "n % 3 = 0"),
    "status": ("STRING", "VARCHAR", "['new', 'packed', 'sent'][n % 3 + 1]"),
    "reference": ("STRING", "VARCHAR", "md5(n::VARCHAR)"),
}
"""Each one's type in Keboola and in DuckDB, and its values."""
_MONTHS = 120
_SECRET = "the-benchmark's-webhook"
_DEADLINE = 1800


def _slices(folder: Path, rows: int) -> list[Path]:
    values, files = ", ".join(value for _, _, value in _COLUMNS.values()), []
    for number in range(_SLICES):
        files.append(folder / f"{number}.csv.gz")
        query = f"SELECT {values} FROM range({number}, {rows}, {_SLICES}) t(n)"
        duckdb.connect().execute(f"COPY ({query}) TO {sql_text(files[-1])} (HEADER false, FORCE_QUOTE *)")
    return files


def export(folder: Path, rows: int, runs: int) -> None:
    files, copied = _slices(folder, rows), folder / "copied.parquet"
    types = {name: type for name, (_, type, _) in _COLUMNS.items()}
    read = f"read_csv({list(map(str, files))}, columns = {types}, header = false)"
    program = f"import duckdb; duckdb.execute({f'COPY (FROM {read}) TO {sql_text(copied)}'!r})"
    ours, theirs = [], []
    with Keboola(folder) as keboola:
        keboola.add("in.c-shop.orders", {name: type for name, (type, _, _) in _COLUMNS.items()}, files=files)
        daemon = Daemon(folder, arguments=["--once"], source=keboola.settings(), extract={"dir": "extracts"})
        with closing(daemon):
            for _ in range(runs):
                shutil.rmtree(folder / "extracts", ignore_errors=True)
                ours.append(run_to_end(lambda: daemon.start().process))
                theirs.append(
                    run_to_end(lambda: Process([sys.executable, "-c", program], log_file=folder / "log"))
                )
    digest = "SELECT count(*), sum(hash(t::VARCHAR)) FROM {} t"
    extract = Extract(folder / "extracts" / daemon.name)
    if extract.query(digest.format("orders")) != extract.query(digest.format(sql_text(copied))):
        raise SystemExit("The extract's rows differ from the copy's.")
    medians = []
    for name, results in (("Doorstep", ours), ("DuckDB's COPY", theirs)):
        seconds, peaks = zip(*results, strict=True)
        medians.append(statistics.median(seconds))
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print(f"{rows:,} rows, {name}: {medians[-1]:.1f} s ({spread}), peak {max(peaks):.0f} MB")
    print(f"Doorstep against DuckDB {duckdb.__version__}: {medians[0] / medians[1]:.2f}x", flush=True)


def webhooks(folder: Path, issues: int, calls: int, partition: str) -> None:
    with JiraCloud() as site:
        site.budget_dir, site.keeps_bodies, site.page_size = folder, False, 100
        step = _MONTHS * 30 * 86400 / issues
        ids = [
            site.add(f"{n} " + "lorem ipsum " * 85, at=site.now - step * (issues - n)) for n in range(issues)
        ]
        source = site.settings(interval="1h", webhook={"current_secret": _SECRET})
        settings = {"dir": "extracts", "partition": partition}
        began = time.monotonic()
        with Daemon(folder, source=source, extract=settings, http={"listen": "127.0.0.1:0"}) as daemon:
            url = daemon.wait_for("listening")["url"] + "/webhook"
            daemon.wait_for("run_ended", timeout=_DEADLINE)
            daemon.wait_for("published", table="issues", rows=issues)
            loaded, extract = time.monotonic() - began, Extract(folder / "extracts" / daemon.name)

            def until_visible(id: str) -> float:
                site.edit(id, "changed")
                headers, body = site.webhook(id, _SECRET, time.time())
                query, sent = f"FROM issues WHERE id = {sql_text(id)} AND body = 'changed'", time.monotonic()
                httpx.post(url, headers=headers, content=body).raise_for_status()
                wait_until(lambda: extract.query(query), "the change to show")
                return time.monotonic() - sent

            waits = list(map(until_visible, random.Random(1).sample(ids, calls)))
    shown = f"median {statistics.median(waits):.2f} s, worst of {calls} {max(waits):.2f} s"
    print(
        f"{issues:,} issues, partition = {partition}: loaded in {loaded:.0f} s; a webhook: {shown}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.extracts", description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=10_000_000, help="in the export; 0 skips it (%(default)s)"
    )
    parser.add_argument("--runs", type=int, default=3, help="of the export (%(default)s)")
    parser.add_argument("--issues", type=int, default=100_000, help="stored; 0 skips that (%(default)s)")
    parser.add_argument("--calls", type=int, default=20, help="webhooks, one after another (%(default)s)")
    parser.add_argument("--partition", choices=("month", "none"), default="month")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="doorstep-benchmark-") as folder:
        if options.rows:
            (own := Path(folder, "export")).mkdir()
            export(own, options.rows, options.runs)
        if options.issues:
            (own := Path(folder, "webhooks")).mkdir()
            webhooks(own, options.issues, options.calls, options.partition)


if __name__ == "__main__":
    main()
