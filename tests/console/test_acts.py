"""The buttons, where the browser's tests do not go."""

import re

from rig.waiting import wait_until
from tests.system.operating import parked, state_becomes


def test_only_the_message_that_was_shown_is_parked_and_none_is_lost_by_a_slip(held, start_console, door):
    [refused] = door.posts
    state_becomes(held, "held")
    with start_console().signed_in() as client:

        def press(tab="", **form):
            shown = client.post(f"/connectors/orders{tab}", data=form)
            if 'id="under-way"' not in shown.text:
                return shown
            return wait_until(
                lambda: 'id="under-way"' not in (now := client.get(shown.url)).text and now, "its end"
            )

        assert 'role="alert"' in press(action="park", correlation="an-earlier-message").text
        assert parked(held) == []
        press(action="park", correlation=refused.correlation)
        [entry] = parked(held)

        download = client.get(f"/connectors/orders/parked/{entry['id']}/body")
        assert download.content == refused.body
        assert download.headers["content-type"] == "application/octet-stream"
        assert "<" not in download.headers["content-disposition"]

        assert "Tick at least one" in press("/parked", action="replay").text
        assert press("/parked", action="drop", id="1 OR 1", confirmed="").status_code == 400
        assert "no other copy" in press("/parked", action="drop all").text
        assert "no total" in press("/parked", action="replay", id=entry["id"], body="still wrong").text
        assert client.get(download.url).content == refused.body

        door.answer(202)
        press("/parked", action="replay", id=entry["id"], body="total: 5\r\n")
    assert door.bodies == [b"total: 5\r\n"]
    assert parked(held) == []


def test_kept_files_are_skipped_and_sent_again(make_daemon, start_console, inbox, door):
    inbox.put("old.json", b"old")
    daemon = make_daemon(source=inbox.source(after="keep"), door=door.settings())
    with start_console().signed_in() as client:

        def confirm(**form):
            asked = client.post("/connectors/orders", data=form).text
            listing = re.search(r'name="confirmed" value="(.+?)"', asked)[1]
            client.post("/connectors/orders", data=form | {"confirmed": listing})

        assert (
            "Nothing was skipped"
            in client.post("/connectors/orders", data={"action": "skip", "before": "whenever"}).text
        )
        confirm(action="skip all")
        assert (daemon.once(), door.bodies) == (0, [])
        confirm(action="resend", pattern="old.*")
    assert (daemon.once(), door.bodies) == (0, [b"old"])
