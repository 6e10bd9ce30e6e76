import pytest

from connectors.contract import connector_class
from rig.commands import doorstep

LOGIN = {"host": "h", "username": "u", "password": "p", "path": "/in"}
SOURCES = {
    "sftp": LOGIN,
    "ftp": LOGIN,
    "smb": LOGIN | {"share": "s"},
    "s3": {"bucket": "drop", "access_key_id": "k", "secret_access_key": "p", "path": "in"},
}


def settings(kind, **given):
    return connector_class(kind).manifest.config(**{"type": kind, **SOURCES[kind], **given})


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        ("sftp", {"host": "sftp://h"}, "not a host's name"),
        ("sftp", {"host": "h:22"}, "not a host's name"),
        ("sftp", {"path": "/in/../etc"}, "not a folder's path"),
        ("sftp", {"host_key": "MD5:aa:bb"}, "not a SHA-256 fingerprint"),
        ("sftp", {"password": None}, "is missing"),
        ("sftp", {"keep_for": "1d"}, "has no effect"),
        ("ftp", {"after": "move", "move_to": "/in/"}, "the directory being polled"),
        ("ftp", {"after": "move", "move_to": "/in/{dir}", "recursive": True}, "would be read again"),
        ("smb", {"path": "\\\\h\\s\\in"}, "names a server"),
        ("s3", {"include": ["a/*.xml"]}, "recursive = true"),
    ],
)
def test_a_bad_setting_is_named(kind, given, words):
    with pytest.raises(Exception, match=words):
        settings(kind, **given)


def test_each_identity_begins_as_documented():
    roots = [settings(kind).root for kind in SOURCES]
    assert roots == ["sftp://h/in", "ftp://h/in", "smb://h/s/in", "s3://drop/in"]


def test_a_connector_that_removes_clashes_with_one_that_reads_its_subfolder():
    clash = connector_class("sftp").clash
    inner = settings("sftp", path="/in/acme")
    assert clash(settings("sftp", recursive=True, after="delete"), inner, "inner")
    assert not clash(settings("sftp", after="delete"), inner, "inner")
    assert not clash(settings("sftp", recursive=True, after="delete", exclude=["acme"]), inner, "inner")


@pytest.mark.parametrize(
    ("glob", "sent"),
    [("a/*.xml", "a/1.xml"), ("a/**/*.xml", "a/1.xml a/b/2.xml"), ("*.xml", "0.xml a/1.xml a/b/2.xml")],
)
def test_a_glob_with_a_slash_is_for_the_whole_path(place, trial_at, glob, sent):
    for name in ("0.xml", "a/1.xml", "a/b/2.xml", "a/3.csv"):
        place.put(name, name.encode())
    messages = trial_at(place, recursive=True, include=[glob]).run()
    assert [message.body.decode() for message in messages] == sent.split()


@pytest.mark.parametrize("kind", SOURCES)
def test_init_writes_a_config_and_keeps_the_secret_out_of_it(kind, tmp_path):
    secret = next(key for key, value in SOURCES[kind].items() if value == "p")
    given = [f"--set=source.{key}={value}" for key, value in SOURCES[kind].items() if key != secret]
    given += ["--set=door.endpoint=http://127.0.0.1:9/in", f"--secret=source.{secret}"]
    made = doorstep("init", kind, tmp_path / "a.toml", *given, input="hush-hush\n")
    assert made.returncode == 0, made.stderr
    text = (tmp_path / "a.toml").read_text()
    assert f"\n{secret}_file = " in text
    assert "hush-hush" not in text
