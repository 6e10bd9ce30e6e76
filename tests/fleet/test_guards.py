"""A form can neither borrow nor redirect a secret by way of `extends` and `vars`."""

import json

import pytest

from connectors.operate.configuring.proposal import Proposal
from connectors.operate.configuring.source_types import source_types
from connectors.operate.describing.form import form
from connectors.operate.describing.secrecy import has_fallback
from connectors.operate.inspecting.listing import listing_of
from gateway_client.config import ConfigError, SettingError
from rig.commands import doorstep

SOURCE = '[source]\ntype = "file"\npath = "../inbox"\n'
DOOR = '[door]\nendpoint = "https://erp.example/in"\n'


@pytest.fixture
def folder(tmp_path):
    for name in ("inbox", "configs/common", "keys/acme"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "keys/acme/token").write_text("hush-hush")
    (tmp_path / "configs/common/door.toml").write_text(DOOR + 'token_file = "../../keys/${partner}/token"')
    (tmp_path / "configs/acme.toml").write_text(
        f'extends = "common/door.toml"\nvars.partner = "acme"\n{SOURCE}'
    )
    return tmp_path / "configs"


def test_a_config_that_inherits_or_has_variables_is_edited_by_hand(folder):
    (folder / "varied.toml").write_text(f'vars.host = "erp.example"\n{SOURCE}{DOOR}')
    for name in ("acme", "varied"):
        with pytest.raises(ConfigError, match="Edit it by hand"):
            Proposal.editing(folder / f"{name}.toml")


def test_the_address_that_another_configs_secret_goes_to_cannot_be_changed_or_supplied(folder):
    (folder / "base.toml").write_text(SOURCE + DOOR)
    opened_before = Proposal.editing(folder / "base.toml")
    (folder / "heir.toml").write_text('extends = ["base.toml", "missing.toml"]\ndoor.token = "hush"')

    assert "heir.toml extends" in opened_before.findings()[""]
    with pytest.raises(ConfigError, match=r"heir\.toml extends"):
        Proposal.editing(folder / "base.toml")
    with pytest.raises(ConfigError, match=r"heir\.toml extends"):
        Proposal.new("file", folder, "missing")


@pytest.mark.parametrize(("key", "text"), [("extends", "common/door.toml"), ("vars", 'partner = "acme"')])
def test_a_new_config_cannot_inherit(folder, key, text):
    with pytest.raises(SettingError, match="cannot be set here"):
        Proposal.new("file", folder, "new").fill({key: text})


@pytest.mark.parametrize("place", ["common", "../keys/acme"])
def test_a_source_cannot_read_shared_settings_or_an_inherited_secret(folder, place):
    proposal = Proposal.new("file", folder, "new")
    proposal.fill({"source.path": place, "door.endpoint": "https://elsewhere.example/in"})
    assert "holds configs or secrets" in proposal.findings()["source.path"]


@pytest.mark.slow
def test_a_credential_with_a_default_declares_that_it_falls_back_on_the_machines_own():
    settings = [
        setting for each in source_types() if not each.trouble for setting in form(each.type).values()
    ]
    described = [s for s in settings if s.name in ("key_file", "token_file") and "Default:" in s.meaning]
    assert described
    assert all(map(has_fallback, described))
    assert not has_fallback(form("sftp")["source.key_file"])


def test_config_show_names_each_values_file_and_the_console_follows_a_base(folder):
    shown = doorstep("config", "show", folder / "acme.toml", "--json").stdout
    files = {row["key"]: row["file"] for row in json.loads(shown)}
    assert (files["door.endpoint"], files["source.path"]) == (
        f"{folder}/common/door.toml",
        f"{folder}/acme.toml",
    )
    assert "hush-hush" not in shown

    listing = listing_of(folder / "acme.toml", listing_of(folder / "acme.toml"))
    assert listing.sink == "door"
    (folder / "common/door.toml").write_text('[extract]\ndir = "x"')
    assert listing_of(folder / "acme.toml", listing).sink == "extract"
