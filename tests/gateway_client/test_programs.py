"""The client in a program of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs/reference/gateway-client.md"


def python(*arguments):
    return subprocess.run([sys.executable, "-c", *arguments], capture_output=True, text=True, timeout=60)


@pytest.fixture
def run_example(door, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "token").write_text("example-token\n")
    return lambda: python(example, door.url, tmp_path / "token")


def test_the_manuals_example_delivers_through_an_outage_under_one_correlation(door, run_example):
    door.answer(503, 202)

    result = run_example()

    correlation = result.stdout.strip()
    assert result.returncode == 0, result.stderr
    assert [(post.correlation, post.body) for post in door.posts] == [(correlation, b'{"id": 17}')] * 2
    assert [event["event"] for event in door.journal(correlation=correlation)] == ["picked_up", "delivered"]


def test_the_manuals_example_explains_a_refused_token(door, run_example):
    door.answer(401)

    result = run_example()

    assert result.returncode == 1
    assert result.stderr.startswith(f"The credential for {door.url}/queues/orders was refused")
