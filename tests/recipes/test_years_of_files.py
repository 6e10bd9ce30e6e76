from datetime import datetime

import pytest


@pytest.fixture
def scan(inbox):
    def scan(year, name):
        (inbox.path / str(year)).mkdir(exist_ok=True)
        inbox.put(f"{year}/{name}", b"%PDF", mtime=datetime(year, 1, 5).timestamp())

    return scan


@pytest.fixture
def recipe(follow, inbox, door, scan):
    for year in (2024, 2025, 2026):
        scan(year, "a.pdf")
    replacements = {
        "/mnt/scans": inbox.path,
        "https://dms.example.com": door.url,
        "/var/lib/doorstep/scans": "state",
    }
    return follow("years-of-files", replacements, {"dms.token": "a-token"})


@pytest.mark.slow
def test_old_files_are_ignored_until_resent_and_a_restart_repeats_none(recipe, inbox, door, scan):
    assert "Skipped 2" in recipe.run("doorstep skip scans.toml --before 2026-01-01")
    plan = recipe.run("doorstep run scans.toml --dry-run")
    assert [line.split()[0] for line in plan.splitlines() if "-> PUT" in line] == ["2026/a.pdf"]

    recipe.start().wait_for("delivered")
    assert recipe.stop() == 0
    scan(2024, "found-later.pdf")
    recipe.start().wait_for("delivered")
    recipe.run("doorstep resend scans.toml '2025/**'")
    recipe.wait_for("delivered", times=2)

    assert recipe.stop() == 0
    sent = [post.path.removeprefix("/scans/") for post in door.posts]
    assert sent == ["2026/a.pdf", "2024/found-later.pdf", "2025/a.pdf"]
    assert len(list(inbox.path.glob("*/*"))) == 4


def test_ignore_before_in_place_of_skip_ignores_every_file_with_an_old_date(recipe):
    config = recipe.folder / recipe.config_name
    setting = "ignore_before = 2026-01-01"
    assert setting in recipe.page
    config.write_text(config.read_text().replace("[source]", f"[source]\n{setting}"))

    plan = recipe.run("doorstep run scans.toml --dry-run")

    assert [line.split()[0] for line in plan.splitlines() if "-> PUT" in line] == ["2026/a.pdf"]
