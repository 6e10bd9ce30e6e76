"""What is particular to one server."""

import os
import time

import pytest

from connectors.contract import SettingError


def on(*servers):
    return pytest.mark.parametrize("place", servers, indirect=True)


def bodies(messages):
    return [message.body for message in messages]


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def test_an_unknown_host_key_gets_no_login_and_check_gives_the_line_to_add(start_server, daemon_at, tmp_path):
    place = (server := start_server("openssh")).new_place()
    (known := tmp_path / "known_hosts").touch()
    daemon = daemon_at(place, host_key=None, known_hosts_file=known)
    assert (daemon.once(), server.logins) == (77, 0)
    printed, line = daemon.command("check").stdout, server.known_hosts.read_text().strip()
    assert server.fingerprint() in printed
    assert line in printed
    known.write_text(line)
    assert daemon.once() == 0


def test_a_changed_host_key_gets_no_login_and_either_of_a_server_s_keys_will_do(start_server, daemon_at):
    place = (server := start_server("openssh")).new_place()
    assert (daemon_at(place, host_key=server.fingerprint("user")).once(), server.logins) == (77, 0)
    assert daemon_at(place, host_key=server.fingerprint("second-host")).once() == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openssh", "minio"])
def test_a_server_with_no_safe_removal_needs_unique_names(name, start_server, shared_server, daemon_at, door):
    server = start_server(name, denied="rename,posix-rename") if name == "openssh" else shared_server(name)
    (place := server.new_place()).put("a", b"a")
    daemon = daemon_at(place, after="delete", names_are_unique=None)
    assert (daemon.once(), door.bodies) == (78, [])
    assert "names_are_unique" in said(daemon.command("check"))
    assert (daemon_at(place, names_are_unique=None).once(), door.bodies) == (0, [b"a"])
    place.put("b", b"b")
    assert daemon_at(place, after="move", move_to=place.archive, names_are_unique=True).once() == 0
    assert (place.files(), place.archived()) == ({"a": b"a"}, {"b": b"b"})


@pytest.mark.slow
def test_the_listing_is_enough_where_stat_is_refused(start_server, trial_at):
    place = start_server("openssh", denied="stat,lstat,fstat").new_place()
    for body in (b"first", b"second"):
        place.put("a", body)
        assert bodies(trial_at(place, after="move", move_to=place.archive).run()) == [body]
    assert (place.files(), place.archived()) == ({}, {"a": b"first", "a.1": b"second"})


def test_an_ftp_identity_is_the_same_in_every_zone_and_at_every_age(start_server, trial_at):
    place = (server := start_server("vsftpd")).new_place()
    times = {"old": 1_500_000_017, "recent": int(time.time()) - 3600}
    for name, mtime in times.items():
        place.put(name, b"x", mtime)
    identities = [message.identity for message in trial_at(place).run()]
    assert identities == [f"ftp://127.0.0.1{place.inbox}/{name}:{mtime}:1" for name, mtime in times.items()]
    server.zone = "JST-9"
    server.restart()
    assert trial_at(place).run() == []


def test_many_files_go_on_one_ftp_login_with_its_tls_session(start_server, trial_at):
    place = (server := start_server("vsftpd")).new_place()
    for number in range(50):
        place.put(f"{number}", b"x")
    assert (len(trial_at(place, after="delete", connections=1).run()), server.logins) == (50, 1)


@on("pyftpdlib")
def test_a_name_that_an_ftp_server_masks_is_named(place, trial_at):
    for name in ("caf\udce9", "bell\a", "why?"):
        place.put(name, b"x")
    trial = trial_at(place, after="delete", connections=1)
    assert "why?" in [message.filename for message in trial.run()]
    assert place.files()
    assert sum("rename it" in reason for reason in trial.status.ignored.values()) == len(place.files())


@on("openssh", "vsftpd")
@pytest.mark.parametrize(("target", "recursive"), [(".", False), ("done", True)])
def test_an_archive_that_a_link_leads_back_to_the_folder_is_refused(
    place, daemon_at, door, target, recursive
):
    place.put("done/a", b"a")
    os.symlink(place.inbox / target, place.folder / "archive")
    daemon = daemon_at(place, after="move", move_to=place.archive, recursive=recursive)
    assert (daemon.once(), door.bodies) == (78, [])
    assert "moved into itself" in said(daemon.command("check"))


@on("samba")
def test_an_archive_that_differs_from_the_folder_only_in_case_is_refused(place, trial_at):
    with pytest.raises(SettingError, match="moved into itself"):
        trial_at(place, after="move", move_to=place.settings()["path"].upper()).run()


@on("openssh", "samba", "vsftpd")
def test_a_move_that_fails_names_its_destination(place, daemon_at):
    place.put("a", b"a")
    (place.folder / "archive").touch()
    daemon = daemon_at(place, after="move", move_to=f"{place.archive}/x").start()
    assert "archive/x/a" in daemon.wait_for("settle_failed")["detail"]
    assert list(place.files().values()) == [b"a"]


@on("local", "openssh", "vsftpd")
def test_a_link_to_a_folder_is_not_followed(place, trial_at):
    place.put("a", b"a")
    (place.folder / "elsewhere").mkdir()
    (place.folder / "elsewhere/secret").write_bytes(b"secret")
    os.symlink(place.folder / "elsewhere", place.inbox / "out")
    trial = trial_at(place, recursive=True, after="delete")
    assert bodies(trial.run()) == [b"a"]
    assert "not followed" in trial.status.ignored["out"]


@on("openssh")
def test_a_partner_s_tree_reaches_its_url_and_a_dated_archive(place, daemon_at, door):
    for name in ("acme/1.xml", "acme/1.xml.done", "beta/2.xml", "beta/2.xml.done", "beta/3.xml"):
        place.put(name, name.encode())
    archive = {"after": "move", "move_to": f"{place.archive}/{{date:%Y}}/{{dir}}"}
    daemon = daemon_at(place, recursive=True, marker="{name}.done", **archive)
    daemon.config["door"] = {"endpoint": f"http://127.0.0.1:{door.port}/partners/{{dir}}/orders"}
    daemon.once()
    posts = {(post.path, post.body) for post in door.wait_for_posts(2)}
    assert posts == {("/partners/acme/orders", b"acme/1.xml"), ("/partners/beta/orders", b"beta/2.xml")}
    assert list(place.files()) == ["beta/3.xml"]
    assert place.archived()[f"{time.gmtime().tm_year}/acme/1.xml"] == b"acme/1.xml"
