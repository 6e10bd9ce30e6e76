"""The ceiling comes from the flow's frontmatter, and follows it."""

import pytest

from gateway_client import MEMORY_GUARD, Ceiling
from rig.waiting import wait_until


@pytest.fixture
def flow(tmp_path):
    return tmp_path / "orders.md"


def declare(flow, line):
    flow.write_text(f"---\nname: orders\n{line}\n---\n# Orders\n\n---\nmax_body_size: 1\n")


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("max_body_size: 2048", 2048),
        ("max_body_size: 1 MiB", 1_048_576),
        ('max_body_size: "1.5mb"  # agreed', 1_500_000),
        ("max_body_size: 1 GiB", MEMORY_GUARD),
        ("dedup_key: identity", MEMORY_GUARD),
    ],
)
def test_the_ceiling_is_what_the_frontmatter_says_under_the_memory_guard(flow, line, size):
    declare(flow, line)

    assert Ceiling(flow).bytes == size


def test_another_key_can_hold_the_ceiling(flow):
    declare(flow, "max_body_size: 10\nlimit: 20")

    assert Ceiling(flow, "limit").bytes == 20


def test_the_ceiling_follows_a_file_that_appears_and_changes(flow):
    ceiling = Ceiling(flow)
    assert ceiling.bytes == Ceiling(None).bytes == MEMORY_GUARD == 128 * 1024 * 1024

    declare(flow, "max_body_size: 100")
    wait_until(lambda: ceiling.bytes == 100, "the first ceiling")
    declare(flow, "max_body_size: 200")
    wait_until(lambda: ceiling.bytes == 200, "the second ceiling")


def test_a_file_that_breaks_or_vanishes_leaves_the_last_good_ceiling(flow):
    declare(flow, "max_body_size: 100")
    troubles = []
    ceiling = Ceiling(flow, on_trouble=troubles.append)
    assert ceiling.bytes == 100

    declare(flow, "max_body_size: plenty")
    wait_until(lambda: ceiling.bytes == 100 and troubles, "a report of the broken file")
    flow.unlink()
    wait_until(lambda: ceiling.bytes == 100 and troubles[1:], "a report of the missing file")

    broken, missing = troubles
    assert "'plenty', which is not a size" in broken
    assert missing.startswith(f"cannot read {flow}")
    assert missing.endswith("100 bytes still apply.")
