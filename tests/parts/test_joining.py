"""Joining the parts gives the parent's records. A failure names its seed."""

import io
import random
from contextlib import contextmanager

import pytest

from connectors.parts import PartsError, _streams
from tests.parts.documents import FORMATS, document, text_of
from tests.parts.splitting import COMPRESSORS, ENDINGS, each_part, packed, parts

CHUNKS = (1, 2, 3, 7, 64, 1000, _streams.CHUNK)
each_format = pytest.mark.parametrize("split", FORMATS)


class Trickle(io.BytesIO):
    """Gives fewer bytes than were asked for, as a file on a server may."""

    def __init__(self, data, chance):
        super().__init__(data)
        self._chance = chance

    def read(self, size):
        return super().read(min(size, self._chance.randint(1, 50)))


@contextmanager
def seeded(seed):
    try:
        yield random.Random(seed)
    except BaseException as error:
        error.add_note(f"seed {seed}")
        raise


def joined(some, parent):
    records = []
    for part in some:
        its_records = parent.read(text_of(part))
        assert (part.first, part.count) == (len(records) + 1, len(its_records))
        records += its_records
    return records


@each_format
def test_the_parts_hold_the_records_however_the_stream_is_cut(split, monkeypatch):
    for seed in range(150):
        with seeded(seed) as chance:
            parent, batch = document(split, chance), chance.choice([1, 2, 5, 500])
            whole = parts(parent.data, batch=batch, **parent.settings)
            assert joined(whole, parent) == parent.records
            assert all(part.count == batch for part in whole[:-1])
            with monkeypatch.context() as patch:
                for size in chance.sample(CHUNKS[:-1], 2):
                    patch.setattr(_streams, "CHUNK", size)
                    assert parts(Trickle(parent.data, chance), batch=batch, **parent.settings) == whole


@each_format
def test_only_a_lone_record_passes_the_ceiling(split, monkeypatch):
    for seed in range(60):
        with seeded(seed) as chance:
            parent = document(split, chance)
            options = {"batch": 6, "ceiling": chance.choice([1, 100, 400, 1500]), **parent.settings}
            some = parts(parent.data, **options)
            assert joined(some, parent) == parent.records
            assert all(len(part.body) <= options["ceiling"] or part.count == 1 for part in some)
            with monkeypatch.context() as patch:
                patch.setattr(_streams, "CHUNK", 7)
                assert parts(parent.data, **options) == some


@each_format
@pytest.mark.parametrize("ending", ENDINGS)
def test_each_member_of_an_archive_holds_its_records(split, ending, monkeypatch):
    for seed in range(8):
        with seeded(f"{ending} {seed}") as chance:
            monkeypatch.setattr(_streams, "CHUNK", chance.choice(CHUNKS))
            parent = document(split, chance)
            names = ["a"] if ending in COMPRESSORS else ["b/ü", "a"]
            stream = Trickle(packed(ending, dict.fromkeys(names, parent.data)), chance)
            some = parts(stream, f"a{ending}", batch=3, unpack=True, **parent.settings)
            for name in names:
                assert joined([part for part in some if part.member == name], parent) == parent.records
            assert [part.member for part in some] == [name for name in names for _ in parent.records[::3]]


@pytest.mark.parametrize("split", ["json", "xml"])
def test_a_document_cut_anywhere_gives_only_full_batches_of_its_own(split, monkeypatch):
    for seed in range(150):
        with seeded(seed) as chance:
            monkeypatch.setattr(_streams, "CHUNK", chance.choice(CHUNKS[3:]))
            parent = document(split, chance)
            whole, some = parts(parent.data, batch=2, **parent.settings), []
            cut = parent.data[: chance.randrange(len(parent.data))]
            try:
                some.extend(each_part(cut, batch=2, **parent.settings))
            except PartsError:
                assert some == [part for part in whole if part.count == 2][: len(some)]
            else:  # Only what follows the document was cut.
                assert some == whole


@pytest.mark.parametrize("ending", [each for each in ENDINGS if each != ".tar"])  # Which has no checksum.
def test_a_damaged_archive_gives_no_part_or_the_right_ones(ending):
    text = b"".join(b"record %d\n" % number for number in range(200))
    archive = packed(ending, dict.fromkeys(["a"] if ending in COMPRESSORS else ["a", "b"], text))
    options = {"name": f"a{ending}", "batch": 50, "unpack": True, "split": "lines"}
    whole = parts(archive, **options)
    for seed in range(200):
        with seeded(seed) as chance:
            damaged, at, some = bytearray(archive), chance.randrange(len(archive)), []
            damaged[at] ^= 1 << chance.randrange(8)
            try:
                some.extend(each_part(bytes(damaged) if seed % 4 else archive[:at], **options))
            except PartsError:
                assert some == []
            else:
                assert some == whole
