"""The rules that every type of folder keeps, as tests."""

import itertools
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pytest

from connectors.contract import BaseConnector, Message, Verdict
from connectors.folders._access import Access
from connectors.folders._ledger import Ledger
from connectors.folders._workers import Workers
from connectors.testing._trial import Trial

AFTERS = ("keep", "delete", "move")
REMOVALS = pytest.mark.parametrize("after", AFTERS[1:])


class FolderUpstream(Protocol):
    """An empty folder on a real server, and a place for an archive beside it. Names are paths below it."""

    archive: str
    """The path for `move_to`. Its parent exists."""
    page_size: int
    """The most names on one page of a listing."""

    def settings(self) -> dict[str, Any]:
        """The `[source]` table that reads this folder."""

    def put(self, name: str, body: bytes, mtime: float | None = None) -> None:
        """Adds or replaces a file atomically, making its folders. Sets the mtime if the server allows."""

    def remove(self, name: str) -> None: ...

    def files(self) -> dict[str, bytes]:
        """Every file in the folder, hidden ones too."""

    def archived(self) -> dict[str, bytes]: ...


class FolderConformance:
    """Subclass it, name the connector, and supply the fixture `upstream`, a `FolderUpstream`."""

    connector: ClassVar[type[BaseConnector[Any, Any]]]
    odd_names: ClassVar[tuple[str, ...]] = (
        *("a b.xml", "a+b%20c.xml", "žluť ✓.xml", "-rf", "[a]{b}'&#;=.xml", "a -> b.xml", "n" * 251 + ".xml"),
        *(" lead.xml", 'a*b?"<c>.xml', "a\\b.xml", "esc\x1b[2J.xml", "two\nlines.xml", "caf\udce9.xml"),
    )
    """A subclass leaves out the names that its server cannot store."""

    @pytest.fixture
    def trial(self, upstream: FolderUpstream, tmp_path: Path) -> Trial:
        return Trial(
            self.connector, {"min_age": 0, "poll_interval": "50ms"} | upstream.settings(), tmp_path / "trial"
        )

    @pytest.mark.parametrize("after", AFTERS)
    def test_each_file_arrives_whole_and_the_last_is_settled_before_the_end(
        self, upstream: FolderUpstream, trial: Trial, after: str
    ) -> None:
        files = {"a.xml": b"a", "b.bin": bytes(range(256)) * 20_000, "c.txt": b"one\r\ntwo\n"}
        _put_all(upstream, files)
        _set_after(trial, upstream, after)
        assert _named(trial.run()) == list(files.items())
        assert upstream.files() == (files if after == "keep" else {})
        assert upstream.archived() == (files if after == "move" else {})
        assert trial.run() == []

    def test_a_check_passes_and_leaves_all_as_it_was(self, upstream: FolderUpstream, trial: Trial) -> None:
        upstream.put("a", b"a")
        _set_after(trial, upstream, "delete")
        stages = trial.ask(lambda connector: connector.check_connection())
        assert {stage.verdict for stage in stages} == {Verdict.PASSED}, stages
        assert upstream.files() == {"a": b"a"}

    def test_what_was_not_settled_comes_again_under_its_identity(
        self, upstream: FolderUpstream, trial: Trial
    ) -> None:
        _put_all(upstream, {"a": b"a", "b": b"b"})
        _set_after(trial, upstream, "delete")
        _, lost = trial.run(stop_after=1)
        assert [message.identity for message in trial.run()] == [lost.identity]

    @REMOVALS
    def test_a_file_that_is_replaced_during_its_post_is_not_removed_unsent(
        self, upstream: FolderUpstream, trial: Trial, after: str
    ) -> None:
        """The size and mtime are unchanged, so only the bytes or the tag can show the change."""
        upstream.put("a", b"old", mtime=1_700_000_000)
        _set_after(trial, upstream, after)
        sent = trial.run(during=_once(lambda: upstream.put("a", b"new", mtime=1_700_000_000))) + trial.run()
        assert (_named(sent), upstream.files()) == ([("a", b"old"), ("a", b"new")], {})
        assert (b"new" in upstream.archived().values()) is (after == "move")

    @REMOVALS
    def test_a_cut_at_any_step_repeats_no_post_and_leaves_nothing(
        self, upstream: FolderUpstream, trial: Trial, after: str
    ) -> None:
        files = {f"{number:02}": b"%d" % number for number in range(24)}
        markers = {f"{name}.done": b"" for name in files}
        _put_all(upstream, files | markers)
        _set_after(trial, upstream, after, marker="{name}.done")
        with _cuts() as (begin, made):
            assert _named(trial.run(during=lambda _: begin())) == list(files.items())
        assert {"before", "after"} <= set(made)
        assert (upstream.files(), upstream.archived()) == ({}, files | markers if after == "move" else {})

    def test_a_move_overwrites_nothing(self, upstream: FolderUpstream, trial: Trial) -> None:
        _set_after(trial, upstream, "move")
        for body in (b"first", b"second"):
            upstream.put("a.xml", body)
            trial.run()
        assert upstream.archived() == {"a.xml": b"first", "a.1.xml": b"second"}

    def test_odd_names_arrive_and_are_moved(self, upstream: FolderUpstream, trial: Trial) -> None:
        files = {name: b"%d" % number for number, name in enumerate(self.odd_names)}
        _put_all(upstream, files)
        _set_after(trial, upstream, "move")
        assert dict(_named(trial.run())) == files
        assert (upstream.files(), upstream.archived()) == ({}, files)

    def test_late_files_with_equal_and_older_times_arrive_across_pages(
        self, upstream: FolderUpstream, trial: Trial
    ) -> None:
        for number in range(upstream.page_size + 5):
            upstream.put(f"m{number:05}", b"x", mtime=1_700_000_000)
        assert len(trial.run(in_flight=16)) == upstream.page_size + 5
        for name, mtime in (("a", 1_700_000_000), ("z", 1_600_000_000)):
            upstream.put(name, b"late", mtime)
        assert sorted(_named(trial.run())) == [("a", b"late"), ("z", b"late")]

    def test_an_unreadable_ledger_sends_nothing(
        self, upstream: FolderUpstream, trial: Trial, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        def fail(*_: object) -> bool:
            raise sqlite3.OperationalError("disk I/O error")

        upstream.put("a", b"a")
        monkeypatch.setattr(Ledger, "knows", fail)
        assert trial.run() == []
        assert "state directory" in trial.status.passed_over["a"]

    def test_a_tree_with_markers_reaches_a_dated_archive(
        self, upstream: FolderUpstream, trial: Trial
    ) -> None:
        sent = {"top.xml": b"0", "acme/a.xml": b"1", "beta/deep/a.xml": b"2"}
        left = {"acme/waits.xml": b"3", "old/a.xml": b"4", "old/a.xml.done": b"", ".git/a.xml": b"5"}
        markers = {f"{name}.done": b"" for name in sent}
        _put_all(upstream, sent | left | markers)
        _set_after(trial, upstream, "move", recursive=True, marker="{name}.done", exclude=["old"])
        trial.settings["move_to"] += "/{date:%Y}/{dir}"
        assert {message.values.get("path", message.filename): message.body for message in trial.run()} == sent
        year = time.gmtime().tm_year
        assert upstream.archived() == {f"{year}/{name}": body for name, body in (sent | markers).items()}
        assert (upstream.files(), list(trial.status.passed_over)) == (left, ["acme/waits.xml"])

    def test_an_archive_below_the_path_is_never_read(self, upstream: FolderUpstream, trial: Trial) -> None:
        upstream.put("acme/a", b"a")
        trial.settings |= {
            "after": "move",
            "recursive": True,
            "move_to": f"{trial.settings['path']}/done/{{dir}}",
        }
        assert (len(trial.run()), trial.run(), upstream.files()) == (1, [], {"done/acme/a": b"a"})

    def test_resend_takes_a_file_from_the_archive_and_keep_for_removes_only_ours(
        self, upstream: FolderUpstream, trial: Trial
    ) -> None:
        _put_all(upstream, {"done/theirs": b"x", "acme/a.xml": b"a", "acme/b.xml": b"b"})
        trial.settings |= {
            "after": "move",
            "recursive": True,
            "move_to": f"{trial.settings['path']}/done/{{dir}}",
        }
        first, _ = trial.run()
        archived = upstream.files()
        assert trial.ask(lambda connector: connector.resend("a.*")) == 1
        assert [(message.identity, message.body) for message in trial.run()] == [(first.identity, b"a")]
        assert (trial.run(), upstream.files()) == ([], archived)

        upstream.put("done/acme/b.xml", b"now theirs")
        trial.settings["keep_for"] = "1h"
        trial.run()
        assert len(upstream.files()) == 3
        trial.settings["keep_for"] = "1ms"
        trial.run()
        assert upstream.files() == {"done/theirs": b"x", "done/acme/b.xml": b"now theirs"}

    def test_resend_sends_each_unchanged_file_once(self, upstream: FolderUpstream, trial: Trial) -> None:
        files = {f"{number:02}": b"%d" % number for number in range(40)}
        _put_all(upstream, files)
        trial.settings |= {
            "after": "move",
            "move_to": f"{trial.settings['path']}/done",
            "poll_interval": "1ms",
        }
        first = {message.body: message.identity for message in trial.run(in_flight=8)}
        upstream.put("done/00", b"not what was sent")
        del first[b"0"]
        archived = upstream.files()
        assert trial.ask(lambda connector: connector.resend("*")) == 40
        again = trial.run(during=lambda _: time.sleep(0.002))
        assert sorted((message.body, message.identity) for message in again) == sorted(first.items())
        assert upstream.files() == archived

    def test_older_files_are_left_alone_and_counted(self, upstream: FolderUpstream, trial: Trial) -> None:
        upstream.put("a", b"a")
        _set_after(trial, upstream, "delete", ignore_before="2999-01-01")
        assert (trial.run(), dict(trial.status.ignored)) == ([], {"a": "older than source.ignore_before"})
        trial.settings["ignore_before"] = "2001-01-01"
        assert len(trial.run()) == 1


def _put_all(upstream: FolderUpstream, files: dict[str, bytes]) -> None:
    for name, body in files.items():
        upstream.put(name, body)


def _set_after(trial: Trial, upstream: FolderUpstream, after: str, **more: object) -> None:
    trial.settings |= {"after": after, **({"move_to": upstream.archive} if after == "move" else {}), **more}


def _named(messages: list[Message]) -> list[tuple[str | None, bytes]]:
    return [(message.filename, message.body) for message in messages]


def _once(action: Callable[[], None]) -> Callable[[Message], None]:
    actions = [action]
    return lambda _: actions.pop()() if actions else None


@contextmanager
def _cuts() -> Iterator[tuple[Callable[[], None], list[str]]]:
    """After each `begin`, one call fails: a later call each time, either before or after it takes effect."""
    plans = ((step, when) for step in itertools.count() for when in ("before", "after"))
    plan, made = list[Any]((-1, "")), list[str]()

    def begin() -> None:
        plan[:] = next(plans)

    async def cut(call: Callable[[], Any], hang_up: Callable[[], Any]) -> Any:
        is_due, when = plan[0] == 0, plan[1]
        plan[0] -= 1
        result = None if is_due and when == "before" else await call()
        if is_due:
            made.append(when)
            await hang_up()
            raise ConnectionResetError("the test cut the connection")
        return result

    async def nothing() -> None:
        pass

    step, run = Access._step, Workers.run

    def cut_step(access: Access, *arguments: Any) -> Any:
        return cut(lambda: step(access, *arguments), access.folder.aclose)

    def cut_run(workers: Workers, work: Any, **options: Any) -> Any:
        """A local file's steps bypass `Access`. They are the only calls that pass a finite `timeouts`."""
        if options.get("timeouts", float("inf")) == float("inf"):
            return run(workers, work, **options)
        return cut(lambda: run(workers, work, **options), nothing)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Access, "_step", cut_step)
        patch.setattr(Workers, "run", cut_run)
        yield begin, made
