import json

import pytest

from rig.fleet import Fleet
from rig.inbox import Inbox


class Hook:
    """An HTTP receiver of notices."""

    def __init__(self, door, folder):
        self.door = door
        self.file = folder / "notify.urls"
        self.file.write_text(f"# The operators\n\njson://{door.address}/hush-hook-key\n")

    def settings(self, after="0s"):
        return {"urls_file": str(self.file), "after": after}

    def wait_for(self, count=1):
        return [json.loads(post.body) for post in self.door.wait_for_accepted(count)]


@pytest.fixture
def hook(start_door, tmp_path):
    return Hook(start_door(), tmp_path)


@pytest.fixture
def fleet(adopt, tmp_path):
    return adopt(Fleet(tmp_path))


@pytest.fixture
def add(fleet, door, tmp_path):
    """Writes a partner's config, and gives its inbox."""

    def add(name, **config):
        inbox = Inbox(tmp_path / "in" / name)
        fleet.write(
            name, **{"source": inbox.source(after="delete"), "door": door.settings(flow=name), **config}
        )
        return inbox

    return add
