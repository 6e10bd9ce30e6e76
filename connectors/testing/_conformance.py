"""The rules that a source must keep, as tests. Subclass one, name the connector, and supply `upstream`."""

import json
import random
from pathlib import Path
from typing import Any, ClassVar

import jsonschema
import pytest

from connectors.contract import BaseConnector, CredentialError, UnavailableError, Verdict, entity_schema
from connectors.runtime.source_calls import check_source
from connectors.testing._trial import Trial
from connectors.testing._upstream import ApiUpstream, FallibleUpstream, TableUpstream, Upstream

HOUR = 3600
PAST_A_SWEEP = 30 * 86400
_SECRET_ENDINGS = ("password", "passcode", "passphrase", "secret", "token", "api_key")


class SourceConformance:
    connector: ClassVar[type[BaseConnector[Any, Any]]]

    @pytest.fixture
    def trial(self, upstream: Upstream, tmp_path: Path) -> Trial:
        return Trial(self.connector, upstream.settings(), tmp_path / "trial")

    def test_each_item_arrives_once_and_a_second_run_sends_nothing(
        self, upstream: Upstream, trial: Trial
    ) -> None:
        texts = [f"order {number} ✓" for number in range(100, 125)]
        for text in texts:
            upstream.add(text)
        messages = trial.run()
        assert [sum(text.encode() in message.body for message in messages) for text in texts] == [1] * len(
            texts
        )
        assert len({message.identity for message in messages}) == len(texts)
        assert trial.run() == []

    def test_what_was_not_settled_comes_again_under_its_identity(
        self, upstream: Upstream, trial: Trial
    ) -> None:
        for number in range(5):
            upstream.add(f"order {number}")
        *settled, lost = trial.run(stop_after=2)
        again = {message.identity for message in trial.run()}
        assert lost.identity in again
        assert len(again) == 3
        assert again.isdisjoint(message.identity for message in settled)

    def test_a_check_passes_and_takes_nothing(self, upstream: Upstream, trial: Trial) -> None:
        upstream.add("order")
        verdicts = {stage.verdict for stage in trial.ask(lambda connector: connector.check_connection())}
        assert verdicts - {Verdict.SKIPPED} == {Verdict.PASSED}
        assert trial.ask(lambda connector: connector.refresh_scope())
        assert len(trial.run()) == 1

    def test_an_outage_of_the_sink_repeats_nothing(self, upstream: Upstream, trial: Trial) -> None:
        """The source is polled during the outage, if its settings give a short interval."""
        for number in range(3):
            upstream.add(f"order {number}")
        identities = [message.identity for message in trial.run(in_flight=8, unavailable_for=12)]
        assert identities
        assert sorted(identities) == sorted(set(identities))

    def test_once_ends_as_soon_as_the_source_has_caught_up(self, upstream: Upstream, trial: Trial) -> None:
        upstream.add("order")
        assert len(trial.run()) == 1
        assert "source_silent" not in {entry["event"] for entry in trial.log}, "yield CaughtUp() after a poll"

    def test_a_secret_is_declared_as_one(self, trial: Trial) -> None:
        """Only a `SecretStr` is masked, and gets a `_file` setting."""
        fields = trial.connector.manifest.config.model_fields
        plain = [key for key, field in fields.items() if field.annotation in (str, str | None)]
        assert not [key for key in plain if key.endswith(_SECRET_ENDINGS)], "declare these as SecretStr"

    def test_secrets_may_be_in_files_and_reach_no_output(
        self, upstream: Upstream, trial: Trial, tmp_path: Path
    ) -> None:
        fields, given = trial.connector.manifest.config.model_fields, trial.settings
        secrets = {key: given.pop(key) for key in [*given] if f"{key}_file" in fields}
        for key, secret in secrets.items():
            (file := tmp_path / key).write_text(f"{secret}\n")
            given[f"{key}_file"] = str(file)
        upstream.add("order")
        stages = trial.ask(check_source)
        assert len(trial.run()) == 1
        assert not [key for key, secret in secrets.items() if secret in f"{stages} {trial.log}"]

    def test_an_outage_of_the_source_fails_the_check_and_loses_nothing(
        self, upstream: Upstream, trial: Trial
    ) -> None:
        fallible = _fallible(upstream)
        upstream.add("order")
        fallible.fail()
        assert any(stage.verdict is Verdict.FAILED and stage.detail for stage in trial.ask(check_source))
        with pytest.raises((TimeoutError, UnavailableError)):
            trial.run(patience=0.5)
        fallible.mend()
        assert len(trial.run()) == 1

    def test_it_goes_on_when_its_connection_is_cut_during_a_delivery(
        self, upstream: Upstream, trial: Trial
    ) -> None:
        """Settling is retried until it works, so it must not depend on the connection that gave the item."""
        fallible, texts = _fallible(upstream), ["first order", "second order"]
        for text in texts:
            upstream.add(text)
        steps = [fallible.fail, fallible.mend]

        def cut(_: object) -> None:
            while steps:
                steps.pop(0)()

        bodies = b"".join(message.body for message in trial.run(during=cut, patience=10))
        assert [text for text in texts if text.encode() not in bodies] == []
        assert trial.run() == []


class TableConformance(SourceConformance):
    """A table is exported whole at each run, so these rules are about its rows."""

    def test_each_item_arrives_once_and_a_second_run_sends_nothing(
        self, upstream: Upstream, trial: Trial
    ) -> None:
        texts = [f"order {number} ✓" for number in range(100, 125)]
        for text in texts:
            upstream.add(text)
        for _ in range(2):
            trial.run()
            assert trial.rows("orders") == [(text,) for text in texts]

    def test_what_was_not_settled_comes_again_under_its_identity(
        self, upstream: Upstream, trial: Trial
    ) -> None:
        upstream.add("first")
        trial.run()
        upstream.add("second")
        assert [table.identity for table in (*trial.run(stop_after=0), *trial.run())] == ["orders"] * 2
        assert trial.rows("orders") == [("first",), ("second",)]

    def test_text_stays_as_it_is(self, upstream: Upstream, trial: Trial) -> None:
        texts = sorted(['a,"b"\r\nc', "007", "NO", "1.200", "03/04/26", "'; --", "\\N"])
        for text in texts:
            upstream.add(text)
        trial.run()
        assert trial.rows("orders") == [(text,) for text in texts]

    def test_a_table_that_fails_keeps_its_rows_and_says_why(
        self, upstream: TableUpstream, trial: Trial
    ) -> None:
        upstream.add("order")
        trial.run()
        upstream.spoil()
        assert (trial.run(), trial.rows("orders")) == ([], [("order",)])
        assert trial.status.passed_over["orders"]
        stages = trial.ask(lambda connector: connector.check_connection())
        assert Verdict.FAILED in {stage.verdict for stage in stages}


class ApiConformance(SourceConformance):
    def test_entities_follow_the_schema(self, upstream: ApiUpstream, trial: Trial) -> None:
        kept, deleted = upstream.add("kept"), upstream.add("deleted")
        upstream.comment(kept, "a remark")
        messages = trial.run()
        upstream.delete(deleted)
        upstream.advance(PAST_A_SWEEP)
        entities = [json.loads(message.body) for message in (*messages, *trial.run())]
        for entity in entities:
            jsonschema.validate(entity, entity_schema())
        assert sorted((e["id"], e["deleted"]) for e in entities) == sorted(
            [(kept, False), (deleted, False), (deleted, True)]
        )
        assert all(trial.entities[kept][key] for key in ("site", "container", "url", "author", "updated"))

    def test_a_change_and_a_change_back_both_arrive(self, upstream: ApiUpstream, trial: Trial) -> None:
        id = upstream.add("first")
        trial.run()
        for text in ("second", "first", "second"):
            upstream.advance(HOUR)
            upstream.edit(id, text)
            assert (len(trial.run()), _bodies(trial)) == (1, {id: text})

    def test_a_new_comment_comes_with_the_next_run(self, upstream: ApiUpstream, trial: Trial) -> None:
        id = upstream.add("order")
        upstream.advance(HOUR)
        trial.run()
        upstream.advance(HOUR)
        for number in range(25):
            upstream.comment(id, f"remark {number}")
        trial.run()
        assert [comment["body"] for comment in trial.entities[id]["comments"]] == [
            f"remark {n}" for n in range(25)
        ]

    def test_a_sweep_removes_a_deleted_comment(self, upstream: ApiUpstream, trial: Trial) -> None:
        id = upstream.add("order")
        upstream.comment(id, "regretted")
        upstream.advance(HOUR)
        trial.run()
        assert trial.entities[id]["comments"]
        upstream.delete_comments(id)
        upstream.advance(PAST_A_SWEEP)
        trial.run()
        assert trial.entities[id]["comments"] == []

    @pytest.mark.parametrize("together", [False, True], ids=["times apart", "one time"])
    def test_changes_between_pages_hide_nothing(
        self, upstream: ApiUpstream, trial: Trial, together: bool
    ) -> None:
        texts, chance = [f"order {number}" for number in range(45)], random.Random(1)
        ids = upstream.add_together(texts) if together else [upstream.add(text) for text in texts]
        truth, deleted = dict(zip(ids, texts, strict=True)), set[str]()
        upstream.advance(HOUR)

        def change() -> None:
            if len(deleted) < 6:
                edited, gone = chance.sample(list(truth)[:12], 2)
                truth[edited] += " again"
                upstream.edit(edited, truth[edited])
                upstream.delete(gone)
                deleted.add(gone)
                del truth[gone]
                truth[upstream.add("new")] = "new"

        upstream.before_page = change
        trial.run()
        upstream.before_page = None
        trial.run()
        assert len(deleted) > 2
        assert {id: body for id, body in _bodies(trial).items() if id not in deleted} == truth
        upstream.advance(PAST_A_SWEEP)
        trial.run()
        assert _bodies(trial) == truth

    def test_a_sweep_refuses_an_implausible_loss(self, upstream: ApiUpstream, trial: Trial) -> None:
        ids = [upstream.add("order") for _ in range(15)]
        trial.run()
        for id in ids[:12]:
            upstream.delete(id)
        upstream.advance(PAST_A_SWEEP)
        assert trial.run() == []
        assert "12 of its 15" in "".join(trial.status.passed_over.values())
        trial.settings["max_loss"] = 1
        trial.run()
        assert set(trial.entities) == set(ids[12:])

    @pytest.mark.parametrize("pages", [0, 1, 3])
    def test_a_token_that_expires_stops_the_run_and_deletes_nothing(
        self, upstream: ApiUpstream, trial: Trial, pages: int
    ) -> None:
        for _ in range(25):
            upstream.add("order")
        upstream.advance(HOUR)
        trial.run()
        upstream.advance(PAST_A_SWEEP)
        trial.settings["max_loss"] = 1
        left = iter(range(pages))
        upstream.before_page = lambda: upstream.revoke() if next(left, None) is None else None
        with pytest.raises(CredentialError) as refusal:
            trial.run()
        assert len(trial.entities) == 25
        assert trial.settings["token"] not in f"{refusal.value} {trial.log}"
        stages = trial.ask(lambda connector: connector.check_connection())
        assert [stage.verdict for stage in stages] == [Verdict.PASSED, Verdict.DENIED, Verdict.SKIPPED]

    def test_throttling_is_waited_out(self, upstream: ApiUpstream, trial: Trial) -> None:
        upstream.add("order")
        upstream.throttle(3)
        assert len(trial.run()) == 1
        assert sum(entry["event"] == "throttled" for entry in trial.log) == 3


def _fallible(upstream: Upstream) -> FallibleUpstream:
    if not isinstance(upstream, FallibleUpstream):
        pytest.skip("the upstream has no fail() and mend()")
    return upstream


def _bodies(trial: Trial) -> dict[str, str]:
    return {id: entity["body"] for id, entity in trial.entities.items()}
