"""What a person does in the console, and what must hold on every page."""

import shlex
from contextlib import contextmanager

from playwright.sync_api import expect

from rig.commands import BIN_DIR, environment
from rig.process import Process
from rig.waiting import TIMEOUT

HOSTILE = "\"'><img src=x onerror=alert(1) class=injected>{{7*7}}"

expect.set_options(timeout=TIMEOUT * 1000)


def press(page, name):
    """A button or link that leads to another page."""
    control = page.get_by_role("button", name=name, exact=True)
    with page.expect_navigation():
        control.or_(page.get_by_role("link", name=name, exact=True)).first.click()


def replay(page, name):
    """One that takes long shows its progress first."""
    press(page, name)
    expect(page.locator("#under-way")).to_have_count(0)


def follow(page, *names):
    for name in names:
        press(page, name)


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def field(page, key):
    return page.locator(f'[id="{key}"]')


def fill(page, answers):
    """By the settings' keys."""
    for key, text in answers.items():
        if not field(page, key).is_visible():
            page.locator("details", has=field(page, key)).locator("summary").click()
        field(page, key).fill(text)


def answer(page, answers=None):
    """Fills in a step, and goes on."""
    fill(page, answers or {})
    press(page, "Continue")


def begin(page, source_type, name):
    press(page, "Add a source")
    page.locator(f"input[name=type][value={source_type}]").check()
    answer(page, {"name": name})


def login_for(site):
    return {
        f"source.{key}": text for key, text in site.settings().items() if key in ("url", "email", "token")
    }


def door_answers(door, table="door"):
    return {f"{table}.{key}": value for key, value in door.settings().items()}


def step_of(page):
    return page.locator("[aria-current=step]").inner_text()


@contextmanager
def run_shown_command(page, folder, env):
    program, *arguments = shlex.split(page.locator("#command").inner_text())
    env = environment({"XDG_STATE_HOME": str(folder / "state"), **env})
    daemon = Process([BIN_DIR / program, *arguments], log_file=folder / ".daemon.log", env=env)
    try:
        yield daemon
    finally:
        daemon.kill()


def serious_findings(page, axe):
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe)
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then(found => found.violations)")
    return [
        (each["id"], [node["html"] for node in each["nodes"]])
        for each in violations
        if each["impact"] in ("serious", "critical")
    ]


def assert_sound(page, axe):
    """Light on a desk and dark on a phone."""
    assert not page.locator(".injected").count(), page.url
    for scheme, width in (("dark", 360), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert serious_findings(page, axe) == [], (page.url, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
