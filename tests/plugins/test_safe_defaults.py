"""The limits of what the runtime does for a source that does not track its items."""

import asyncio

import pytest
from pydantic import SecretStr

from connectors.contract import (
    BaseConnector,
    CaughtUp,
    Manifest,
    Message,
    RawItem,
    SourceSettings,
    Stage,
    Verdict,
)
from connectors.runtime.source_calls import stages_of
from connectors.testing import Trial
from gateway_client.config import ConfigError, validate


class Note(RawItem):
    def __init__(self, identity, body, settled):
        super().__init__(identity, len(body))
        self.body, self._settled = body, settled

    async def settle_at_source(self):
        self._settled.append(self.body)


@pytest.fixture
def trial_of(tmp_path):
    """trial_of(fetch) runs a source with that `fetch`, whose check gives `verdicts`."""

    def trial_of(own_fetch, verdicts=(Verdict.PASSED,)):
        class Source(BaseConnector):
            manifest = Manifest("notes", "Notes", SourceSettings)
            fetch = own_fetch

            def normalize(self, raw):
                return Message(raw.identity, raw.body)

            async def list_catalog(self):
                return []

            async def check_connection(self):
                return [Stage("reachable", verdict) for verdict in verdicts]

        return Trial(Source, {"type": "notes"}, tmp_path)

    return trial_of


@pytest.mark.parametrize(("bodies", "returned"), [([b"1", b"2"], None), ([b"1", b"1"], False)])
def test_two_messages_with_one_identity_both_arrive(trial_of, bodies, returned):
    """They differ in their bodies, or the source knows that neither was handed out before."""
    waiting, settled = list(bodies), []

    async def fetch(self, since):
        while waiting:
            note = Note("same", waiting.pop(0), settled)
            note.returned = returned
            yield note

    assert [message.body for message in trial_of(fetch).run(in_flight=8)] == bodies == settled


def test_a_source_that_really_has_one_message_twice_comes_to_its_end(trial_of):
    async def fetch(self, since):
        for name in ("a", "a", "b", "b"):
            yield Note(name, b"", [])

    assert [message.identity for message in trial_of(fetch).run()][-4:] == ["a", "a", "b", "b"]


def test_a_listing_that_was_made_before_the_settling_repeats_nothing(trial_of):
    settled, steps = [], []

    async def fetch(self, since):
        steps.append("connect")
        try:
            for _ in range(2):
                listed = [body for body in (b"1", b"2") if body not in settled]
                for body in listed:
                    while steps.count("poll") == 1 and len(settled) < 2:
                        await asyncio.sleep(0)
                    yield Note(body.decode(), body, settled)
                steps.append("poll")
        finally:
            steps.append("hang up")

    assert [message.body for message in trial_of(fetch).run(in_flight=8)] == [b"1", b"2"]
    assert [step for step in steps if step != "poll"] == ["connect", "hang up"] * 2


@pytest.mark.parametrize(
    ("verdicts", "says"),
    [([], []), ([Verdict.PASSED, Verdict.FAILED], []), ([Verdict.PASSED], [CaughtUp(complete=False)])],
    ids=["no check", "a failed check", "it holds something back"],
)
def test_silence_alone_does_not_count_as_done(trial_of, verdicts, says):
    async def fetch(self, since):
        for event in says:
            yield event
        await asyncio.Future()

    with pytest.raises(TimeoutError, match="stands still"):
        trial_of(fetch, verdicts).run(patience=0.1)


def test_a_check_that_returns_no_list_says_so():
    async def check():
        return Stage("login", Verdict.PASSED)

    [stage] = asyncio.run(stages_of(check))
    assert (stage.verdict, stage.detail) == (
        Verdict.FAILED,
        "its check_connection() returned Stage, not a list",
    )


def test_an_error_without_text_is_named_by_its_type():
    async def check():
        raise EOFError

    assert asyncio.run(stages_of(check))[0].detail == "EOFError"


class Login(SourceSettings):
    password: SecretStr
    pin: SecretStr | None = None


class FurtherLogin(Login):
    realm: str = ""


@pytest.mark.parametrize("model", [Login, FurtherLogin])
class TestSecretFiles:
    @pytest.fixture
    def load(self, model, tmp_path):
        (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfhush\r\n")
        return lambda **values: validate(model, {"type": "x", **values}, tmp_path / "a.toml", env_prefix="X_")

    def test_a_file_fills_the_field_and_is_read_again(self, load, tmp_path):
        login = load(password_file="secret", pin_file="secret")
        (tmp_path / "secret").write_text("rotated")

        assert (login.password.get_secret_value(), login.pin.get_secret_value()) == ("hush", "hush")
        assert login.secret("password") == "rotated"

    def test_a_required_secret_may_still_have_several_lines(self, load):
        login = load(password="a\nb\n")

        assert (login.password.get_secret_value(), login.pin) == ("a\nb\n", None)

    @pytest.mark.parametrize(
        ("values", "words"),
        [
            ({}, "password: is missing. Set it, or password_file"),
            ({"password": "a", "password_file": "secret"}, "password: is set together"),
            ({"password": "a", "pin": "1", "pin_file": "secret"}, "pin: is set together"),
            ({"password_file": "absent"}, "password_file: cannot read"),
        ],
    )
    def test_a_mistake_is_named(self, load, values, words):
        with pytest.raises(ConfigError, match=words):
            load(**values)
