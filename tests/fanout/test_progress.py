"""What is remembered of a message's progress, and who may claim it."""

import asyncio
import random
from contextlib import closing

import pytest

from connectors.contract import RawItem
from connectors.runtime.fanout import Ledger, ledger, progress_file
from connectors.runtime.fanout.progress import Progress
from connectors.runtime.fanout.progress_file import ProgressFile
from connectors.runtime.logs import make_log

pytestmark = pytest.mark.anyio


def open_ledger(folder):
    log = make_log("t", silent=True)
    return Ledger(ProgressFile(folder / "progress.log", log), log, 1)


@pytest.mark.parametrize("seed", range(50))
def test_runs_of_records_behave_as_a_set(seed):
    chance, progress, model = random.Random(seed), Progress("c"), set()
    for _ in range(25):
        start = chance.randrange(60)
        end = start + chance.randint(1, 6)
        assert progress.has("a", start, end) == model.issuperset(range(start, end))
        progress.add("a", start, end)
        model.update(range(start, end))
        assert progress.done["a"] == [at for at in range(70) if (at in model) != (at - 1 in model)]
        assert not progress.has("b", start, end)


class Returned(RawItem):
    perishable = True

    def __init__(self, *, returned=True, serial=None):
        super().__init__("order", 1)
        self.returned, self.serial = returned, serial

    async def settle_at_source(self):
        pass


@pytest.fixture
def reopen(tmp_path, cleanup):
    return lambda: cleanup.enter_context(closing(open_ledger(tmp_path)))


async def half_delivered(book, raw):
    """As a process leaves it that dies next."""

    def stamp():
        progress.fingerprint, progress.serial, progress.perishable = raw.fingerprint, raw.serial, True

    progress = book.begin("correlation", raw, stamp)
    book.mark(progress, "orders", 0, 1)
    await asyncio.sleep(0)
    return progress


@pytest.mark.parametrize(
    ("first", "second", "is_claimed"),
    [
        ({}, {}, True),
        ({}, {"returned": False}, False),
        ({"serial": "1"}, {"serial": "1", "returned": False}, True),
        ({"serial": "1"}, {"serial": "2"}, False),
    ],
)
async def test_only_the_same_message_claims_it(reopen, first, second, is_claimed):
    await half_delivered(reopen(), Returned(**first))
    assert bool(reopen().find(Returned(**second))) == is_claimed


async def test_a_look_alike_cannot_claim_it_once_the_source_has_moved_on(reopen):
    await half_delivered(reopen(), Returned())
    book = reopen()
    book.source_moved_on(None, set)
    book.write()
    assert not book.find(Returned())
    assert not reopen().find(Returned())


async def test_its_row_goes_before_its_message_is_settled(reopen):
    book = reopen()
    book.finishing(await half_delivered(book, Returned()))
    await asyncio.sleep(0)
    assert not reopen().find(Returned())


@pytest.mark.parametrize(
    ("serial", "was_closed", "is_kept"), [(None, False, False), ("1", False, True), (None, True, True)]
)
async def test_a_power_cut_ends_what_a_look_alike_could_claim(
    tmp_path, reopen, monkeypatch, serial, was_closed, is_kept
):
    book = open_ledger(tmp_path)
    await half_delivered(book, Returned(serial=serial))
    book.close() if was_closed else book._store.close(is_complete=False)
    (tmp_path / "boot_id").write_text("another boot")
    monkeypatch.setattr(progress_file, "_BOOT_ID", tmp_path / "boot_id")
    assert bool(reopen().find(Returned(serial=serial))) == is_kept


async def test_a_damaged_row_is_not_believed(reopen, tmp_path):
    await half_delivered(reopen(), Returned())
    file = tmp_path / "progress.log"
    file.write_bytes(file.read_bytes().replace(b"[0,1]", b"[0,9]"))
    assert not reopen().find(Returned())


@pytest.mark.parametrize("is_parked", [True, False])
async def test_it_lapses_after_a_week_unless_its_message_is_stored(reopen, monkeypatch, is_parked):
    await half_delivered(reopen(), Returned(serial="1"))
    monkeypatch.setattr(ledger, "KEPT_FOR", -1)
    book = reopen()
    book.source_moved_on(None, lambda: {"correlation"} if is_parked else set())
    assert bool(book.find(Returned(serial="1"))) == is_parked


@pytest.mark.parametrize("seed", range(10))
def test_the_file_holds_the_latest_of_each_through_rewrites_and_any_cut_or_damage(
    tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(progress_file, "_SLACK", 500)
    chance, path, model, versions = random.Random(seed), tmp_path / "progress.log", {}, [{}]
    file = ProgressFile(path, make_log("t", silent=True))
    file.open()

    def stored():
        return {name: each.done for name, each in progress_file.read(path).progress.items()}

    for number in range(100):
        name = chance.choice("abcd")
        if chance.random() < 0.3:
            file.write([], [name], synced=False)
            model.pop(name, None)
        else:
            model[name] = {"orders": [0, number]}
            file.write([Progress(name, fingerprint="caf\udce9\n", done=model[name])], [], synced=False)
        assert stored() == model
        versions.append(dict(model))
    file.close(is_complete=False)
    whole = path.read_bytes()
    assert len(whole) < 2000

    for place in range(0, len(whole) - 1, 7):
        path.write_bytes(whole[:place])
        assert any(stored().items() <= version.items() for version in versions)
        path.write_bytes(whole[:place] + b"?" + whole[place + 1 :])
        assert stored().items() <= model.items()
