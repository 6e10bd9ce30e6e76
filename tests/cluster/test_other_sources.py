"""API and table sources run on one replica at a time."""

import json
import time

import httpx
import pytest

from tests.system.operating import done

pytestmark = pytest.mark.slow

SECRET = "hush-of-the-webhook-0123456789"


def test_an_api_sources_ledger_passes_on_and_a_standby_takes_no_webhook(cluster, start_site, door):
    site = start_site("jira-cloud")
    first = site.add("first")
    source = site.settings(interval="1h", webhook={"current_secret": SECRET})
    cluster.configure(source=source, door=door.settings(), in_flight=4, http={"listen": "127.0.0.1:0"})
    a, b = cluster.one_by_one("a", "b")
    a.wait_for("run_ended")

    def call(replica):
        headers, body = site.webhook(first, SECRET, time.time())
        url = replica.events("listening")[-1]["url"]
        return httpx.post(f"{url}/webhook", headers=headers, content=body, trust_env=False).status_code

    door.wait_for_accepted()
    site.edit(first, "edited")
    assert (call(b), call(a)) == (503, 200)
    door.wait_for_accepted(2)
    assert a.stop() == 0
    b.wait_for("run_ended")
    done(cluster.desk, "resend", first)
    door.wait_for_accepted(3)
    assert b.stop() == 0
    assert [json.loads(body)["body"] for body in door.bodies] == ["first", "edited", "edited"]


def test_a_table_that_is_fresh_is_not_exported_again_by_the_next_replica(cluster, tmp_path):
    source = {"type": "sql", "tables": {"numbers": "FROM range(3)"}, "interval": "1h", "dir": tmp_path}
    a, b = cluster.configure(source=source, extract={"dir": str(tmp_path / "out")}).one_by_one("a", "b")
    a.wait_for("delivered")
    assert a.stop() == 0
    cluster.settle(b)
    assert "last published" in done(cluster.desk, "trace", "numbers")
    assert not b.events("exporting")
    done(cluster.desk, "resend", "numbers")
    b.wait_for("delivered")
