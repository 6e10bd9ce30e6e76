"""One export from the fake, in this process: what is asked for, and how each failure is told."""

import gzip
import json
import os
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

import pytest

from connectors.contract import CredentialError, PermanentError, Verdict
from connectors.pull import Published, ThrottledError, TransientError
from connectors.sources._sigv4 import Signer
from connectors.sources.keboola import KeboolaConnector
from connectors.testing import Trial
from rig.keboola import PROVIDERS, Keboola, Response

ID = "in.c-sales.orders"
COLUMNS = {"id": "INTEGER", "note": "STRING"}
ROWS = [["1", "one"], ["2", "two"]]
TEXT = b'"1","one"\n"2","two"\n'


@pytest.fixture
def keboola(cleanup, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # Loading the system's CAs would be half of the time.
    return cleanup.enter_context(Keboola(tmp_path / "ca"))


@pytest.fixture
def orders(keboola):
    return keboola.add(ID, COLUMNS, ROWS, primary_key=["id"])


@pytest.fixture
def ask(keboola, tmp_path):
    return lambda question, **source: Trial(KeboolaConnector, keboola.settings(**source), tmp_path).ask(
        question
    )


@pytest.fixture
def export(ask, tmp_path):
    """Keywords go into the table's settings."""

    def export(last=None, source=None, **table):
        folder, tables = Path(mkdtemp(dir=tmp_path)), {"orders": {"id": ID, **table}}
        return ask(lambda connector: connector.export("orders", last, folder), tables=tables, **source or {})

    return export


def staged(export):
    paths = export.table.rows.paths
    return b"".join(gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in paths)


def requests_for(keboola, part):
    return [request for request in keboola.requests if part in request.path]


def test_a_signature_matches_the_example_in_the_s3_reference():
    signer = Signer("AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "us-east-1")
    headers = {"host": "examplebucket.s3.amazonaws.com", "range": "bytes=0-9"}
    signed = signer.headers("GET", "/test.txt", headers, b"", datetime(2013, 5, 24, tzinfo=UTC).timestamp())
    assert signed["authorization"] == (
        "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
        "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
        "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"
    )


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_cloud_that_refuses_its_credential_fails_only_the_table_and_is_not_quoted(
    keboola, orders, export, provider
):
    orders.provider, given = provider, dict(keboola.clouds.secrets)
    keboola.spoil("manifest", lambda response: keboola.clouds.secrets.update({provider: "new"}) or response)
    with pytest.raises(TransientError, match="answered 403 AccessDenied") as raised:
        export()
    assert not [secret for secret in given.values() if secret in str(raised.value)]


@pytest.mark.parametrize(
    ("provider", "address"),
    [
        ("aws", "s3://kbc-exports-other/part?sig=secret"),
        ("aws", "s3://kbc-exports/../other/part"),
        ("aws", "https://other.test/part"),
        ("azure", "azure://other.test/kbc-exports/part"),
        ("azure", "azure://kbcfiles.blob.core.windows.net/other/part"),
        ("azure", "azure://kbcfiles.blob.core.windows.net/kbc-exports/../other/part"),
        ("gcp", "gs://other/part"),
    ],
)
def test_a_slice_outside_the_export_is_refused_unasked(keboola, orders, export, provider, address):
    orders.provider = provider
    keboola.spoil("manifest", lambda _: Response({"entries": [{"url": address}]}))
    with pytest.raises(PermanentError, match="lists a slice outside") as raised:
        export()
    assert "secret" not in str(raised.value)
    assert keboola.requests[-1].path.endswith("manifest")


def test_a_slice_listed_as_a_signed_link_and_twice_is_fetched_once(keboola, orders, export):
    keboola.clouds.objects["aws", "linked"] = TEXT
    keboola.spoil(
        "manifest",
        lambda _: Response({"entries": [{"url": keboola.clouds.signed_link("aws", "linked")}] * 2}),
    )
    assert staged(export()) == TEXT


DAMAGE = {
    "complete message body": lambda r: Response(
        r.body[:20], headers={"Content-Length": str(len(r.body))}, hangs_up=True
    ),
    "does not say how long": lambda r: Response(TEXT[:10], headers={"Content-Length": None}, hangs_up=True),
    "damaged: Compressed file ended": lambda r: replace(r, body=r.body[:-9]),
    "damaged: CRC check failed": lambda r: replace(r, body=r.body[:-8] + bytes(4) + r.body[-4:]),
    "answered 404": lambda r: Response(b"", 404),
    "answered 302": lambda r: Response(b"", 302, {"Location": "https://other.test/"}),
    "answered 206": lambda r: replace(r, status=206),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_slice_that_is_never_whole_fails_the_export(keboola, orders, export, words):
    keboola.spoil("_part1", DAMAGE[words])
    with pytest.raises(TransientError, match=f"cannot download kbc-exports.*_part1 whole .*{words}"):
        export()
    assert len(requests_for(keboola, "_part1")) == 4


def test_a_slice_that_is_damaged_once_is_fetched_again(keboola, orders, export):
    keboola.spoil("_part1", DAMAGE["damaged: Compressed file ended"], times=1)
    assert staged(export()) == TEXT


@pytest.mark.slow
def test_a_download_that_stands_still_is_given_up_and_tried_again(keboola, orders, export):
    keboola.spoil("_part1", lambda r: Response(b"", headers={"Content-Length": "99"}), times=1)
    assert staged(export(source={"network": {"timeout": "2s"}})) == TEXT


def test_passing_faults_cost_no_second_export(keboola, orders, export):
    keboola.spoil("/jobs/", lambda _: Response({}, 503, {"Retry-After": "0.01"}), times=2)
    keboola.spoil("/files/", lambda _: Response(b"<html>", 502), times=1)
    keboola.spoil("manifest", lambda r: replace(r, body=r.body[:-5]), times=1)
    keboola.spoil("_part1", DAMAGE["complete message body"], times=2)
    assert staged(export()) == TEXT
    assert len(keboola.exports) == 1


@pytest.mark.parametrize(
    ("provider", "header", "compresses"), [("aws", True, True), ("azure", True, False), ("gcp", False, True)]
)
def test_a_file_that_is_not_sliced_may_have_a_header(orders, export, provider, header, compresses):
    orders.provider, orders.slices, orders.header, orders.compresses = provider, 0, header, compresses
    assert staged(export()) == TEXT


def test_slices_are_served_from_disk(orders, export, tmp_path):
    orders.files = [tmp_path / "a", tmp_path / "b", tmp_path / "c"]
    for file, content in zip(orders.files, [gzip.compress(TEXT), b"", TEXT], strict=True):
        file.write_bytes(content)
    assert staged(export()) == TEXT * 2


FAILED_JOB = {
    "id": 7,
    "status": "error",
    "createdTime": "2026-01-01T00:00:00+0100",
    "error": {"message": "No room."},
}


@pytest.mark.parametrize(
    ("part", "response", "error", "words"),
    [
        ("/jobs/", Response(FAILED_JOB), PermanentError, "No room. See the Storage job 7"),
        ("/jobs/", Response({}, 401), CredentialError, "Put a valid token in source.token"),
        ("/jobs/", Response({}, 503, {"Retry-After": "600"}), ThrottledError, "answered 503"),
        ("/tables/", Response({}, 404), PermanentError, "no table in.c-sales.orders. See `doorstep catalog`"),
        ("/tables/", Response({}, 403), PermanentError, "Let the token read the bucket in.c-sales"),
        ("/tables/", Response(b"<html>"), TransientError, "did not answer in JSON"),
        ("/tables/", Response({"id": ID}), PermanentError, r"cannot understand .*\(columns: Field required"),
        (
            "/tables/",
            Response({}, 301, {"Location": "https://b.test/?k"}),
            PermanentError,
            "to b.test, which",
        ),
        ("manifest", Response({}), PermanentError, r"list of slices \(entries: Field required"),
    ],
)
def test_a_failure_of_the_api_is_told(keboola, orders, export, part, response, error, words):
    keboola.spoil(part, lambda _: response)
    with pytest.raises(error, match=words):
        export()


@pytest.mark.parametrize(
    ("table", "key", "words"),
    [
        ({"columns": ["nte"]}, ["id"], "no column 'nte'. In source.tables.orders.columns, choose among"),
        ({"types": {"nte": "DATE"}}, ["id"], "no column 'nte'. In source.tables.orders.types, choose among"),
        ({"mode": "incremental"}, [], "no primary key to merge by"),
        ({"mode": "incremental", "columns": ["note"]}, ["id"], "Add it to source.tables.orders.columns"),
    ],
)
def test_settings_that_do_not_suit_the_table_start_no_export(keboola, orders, export, table, key, words):
    orders.primary_key = key
    with pytest.raises(PermanentError, match=words):
        export(**table)
    assert not keboola.exports


def test_the_cursor_is_keboolas_time_less_the_overlap(keboola, orders, export):
    keboola.advance(-5 * 86400)
    before, first, after = int(keboola.now), export(mode="incremental"), keboola.now
    last = Published(first.cursor, time.time(), time.time())
    assert export(last, {"overlap": "10m"}, mode="incremental").table.merge_by == ["id"]
    assert before - 601 <= int(keboola.exports[-1][1]["changedSince"]) <= after - 601


@pytest.mark.parametrize(
    ("age", "change"),
    [
        pytest.param(86401, {}, id="the refresh is due"),
        pytest.param(-3600, {}, id="our clock went back"),
        pytest.param(0, {"created": 0}, id="it was made anew"),
        pytest.param(0, {"primary_key": ["note"]}, id="another key"),
        pytest.param(0, {"columns": {"id": "STRING", "note": "STRING"}}, id="another type"),
        pytest.param(0, {"rows": []}, id="fewer rows"),
    ],
)
def test_an_incremental_table_is_exported_in_full_when(keboola, orders, export, age, change):
    last = Published(export(mode="incremental").cursor, time.time(), time.time() - age)
    vars(orders).update(change)
    assert not export(last, mode="incremental").table.merge_by
    assert "changedSince" not in keboola.exports[-1][1]


@pytest.mark.parametrize("forbidden", [set(), {"in.c-hr"}])
def test_the_catalog_has_the_tables_that_the_token_may_read(keboola, orders, ask, forbidden):
    keboola.add("in.c-hr.pay", COLUMNS)
    keboola.forbidden = forbidden

    async def catalog(connector):
        return {entry.name: connector.why_left_out(entry) for entry in await connector.list_catalog()}

    others = {} if forbidden else {"in.c-hr.pay": "not in source.tables"}
    assert ask(catalog, tables={"orders": ID}) == {ID: None, **others}


def test_a_check_goes_stage_by_stage_and_exports_nothing(keboola, orders, ask):
    def check(**source):
        stages = ask(lambda connector: connector.check_connection(), **source)
        return [stage.verdict for stage in stages], json.dumps(
            [stage.detail + stage.remedy for stage in stages]
        )

    verdicts, words = check(tables={"orders": ID, "gone": "in.c-sales.gone"})
    assert verdicts == [Verdict.PASSED, Verdict.PASSED, Verdict.PASSED, Verdict.FAILED]
    assert "project Sales (123)" in words
    assert "gone: Keboola has no table in.c-sales.gone" in words
    assert keboola.token not in words

    verdicts, words = check(token="revoked-token")
    assert verdicts == [Verdict.PASSED, Verdict.DENIED, Verdict.SKIPPED]
    assert "Invalid access token ***" in words

    keboola.stop()
    verdicts, words = check()
    assert verdicts == [Verdict.FAILED, Verdict.SKIPPED, Verdict.SKIPPED]
    assert "Correct source.url" in words
    assert not keboola.exports
