from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.folders._entry import Entry, pack, unpack

times = st.integers(-(2**70), 2**70)
names = st.text(st.sampled_from("a/\x01é\udcff\uffff😀"), max_size=3)
entries = st.builds(
    Entry, st.integers(-1, 1) | times, names, times, st.integers(0), st.floats(0, 1e9), times, st.text()
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(entries, unique_by=lambda entry: entry.name))
def test_packed_entries_come_back_whole_and_sort_as_they_did(entries):
    assert [*map(unpack, sorted(map(pack, entries)))] == sorted(entries)


def test_a_time_beyond_all_reason_keeps_its_value_and_its_end_of_the_line():
    mtimes = [-(2**100), 0, 2**100]
    packed = sorted(pack(Entry(mtime, "a", mtime, 1, 0, 1, "")) for mtime in reversed(mtimes))

    assert [unpack(each).mtime_ns for each in packed] == mtimes
