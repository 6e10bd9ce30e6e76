import getpass
import re

import pytest

from rig.ports import HOST
from rig.scripted_door import Reply
from rig.waiting import wait_until


@pytest.fixture
def server(start_server):
    return start_server("openssh")


@pytest.fixture
def place(server):
    return server.new_place()


@pytest.fixture
def recipe(follow, server, place, door):
    replacements = {
        "sftp.example.com": HOST,
        "port = 22": f"port = {server.port}",
        '"doorstep"': f'"{getpass.getuser()}"',
        "/upload": place.folder,
        "https://erp.example.com": door.url,
    }
    files = {"sftp.key": server.key_file.read_text(), "known_hosts": server.known_hosts.read_text()}
    return follow("partners-on-sftp", replacements, {**files, "erp.token": "a-token"})


def upload(place, *names):
    for name in names:
        place.put(name, name.encode())
        place.put(f"{name}.done", b"")


def test_the_first_check_gives_the_line_for_known_hosts(recipe, server):
    (known_hosts := recipe.folder / "known_hosts").write_text("")

    first = recipe.run("doorstep check partners.toml", exit_code=77)

    assert server.fingerprint() in first
    known_hosts.write_text(re.search(rf"\[{HOST}\]:{server.port} ssh-\S+ [\w+/=]+", first)[0])
    recipe.run("doorstep check partners.toml")


@pytest.mark.slow
def test_files_with_a_marker_go_to_their_partners_url_and_then_to_the_archive(recipe, place, door):
    upload(place, "acme/1.xml", "zeta/1.xml")
    place.put("acme/2.xml", b"half")

    recipe.start()

    wait_until(lambda: len(place.archived()) == 4, "the files and markers to be archived")
    assert {post.path: post.body for post in door.posts} == {
        "/partners/acme/files/1.xml": b"acme/1.xml",
        "/partners/zeta/files/1.xml": b"zeta/1.xml",
    }
    for path in place.archived():
        assert re.fullmatch(r"\d{4}-\d\d-\d\d/(acme|zeta)/1\.xml(\.done)?", path)
    assert list(place.files()) == ["acme/2.xml"]
    assert re.search(r"passed over.*acme/2\.xml", recipe.run("doorstep status partners.toml", 1), re.DOTALL)
    assert "delivered" in recipe.run("doorstep trace partners.toml acme/1.xml")

    recipe.run("doorstep resend partners.toml acme/1.xml")

    assert door.wait_for_accepted(3)[2].body == b"acme/1.xml"


@pytest.mark.slow
def test_a_refused_file_holds_only_its_partner_until_it_is_parked(recipe, place, door):
    door.answer(lambda post: Reply(422, b"no total") if post.body == b"acme/1.xml" else 202)
    upload(place, "acme/1.xml", "acme/2.xml", "zeta/1.xml", "zeta/2.xml")

    recipe.start().wait_for_state("held")

    door.wait_for_accepted(2)
    assert door.bodies == [b"zeta/1.xml", b"zeta/2.xml"]
    recipe.run("doorstep park partners.toml")
    assert door.wait_for_accepted(3)[2].body == b"acme/2.xml"
