import pytest

from rig.browser import axe_script, chromium, chromium_path
from rig.console import Console
from rig.scripted_door import Reply
from rig.waiting import TIMEOUT
from tests.console.browsing import HOSTILE
from tests.system.operating import NEVER_BY_ITSELF


@pytest.fixture
def start_console(adopt, tmp_path):
    """It serves the folder that `make_daemon` writes its configs to."""
    return lambda **options: adopt(Console(tmp_path, **options)).start()


@pytest.fixture
def browser():
    """One for each test, since no asynchronous test can run while it is open."""
    if not chromium_path():
        pytest.skip("Chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """visit(console) signs in. The test fails if a script, a dialog or the content policy goes off."""
    surprises = []

    def visit(console, **options):
        page = browser.new_context(**options).new_page()
        page.set_default_timeout(2 * TIMEOUT * 1000)
        page.on("pageerror", surprises.append)
        page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security" in line.text and surprises.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(console.url) or surprises.append(sent.url))
        page.goto(console.url)
        page.get_by_label("Token").fill(console.token)
        page.get_by_label("Token").press("Enter")
        page.get_by_role("heading", name="Overview").wait_for()
        return page

    yield visit
    assert not surprises


@pytest.fixture(scope="session")
def axe():
    return axe_script() or pytest.skip("axe-core cannot be fetched")


@pytest.fixture
def held(inbox, door, start_daemon):
    """A daemon whose first file is refused, with markup in its name, its body and the door's reply."""
    door.answer(Reply(422, body=f"no total {HOSTILE}".encode()))
    inbox.put(f"{HOSTILE}.json", f"</textarea></pre>{HOSTILE}\r\n".encode())
    daemon = start_daemon(source=inbox.source(after="delete"), door=door.settings(), delivery=NEVER_BY_ITSELF)
    door.wait_for_posts()
    return daemon
