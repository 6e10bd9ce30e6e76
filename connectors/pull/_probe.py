"""`doorstep check` for an API source."""

from collections.abc import AsyncIterator
from typing import Any

from connectors.contract import ErrorClass, Stage, Verdict, described
from connectors.pull._api import Api
from connectors.pull._cursors import as_time
from connectors.pull._found import Found
from connectors.pull._reading import Reader
from connectors.pull._scope import unmet_wishes

_CONTAINERS_TRIED = 5
_ENTITIES_TRIED = 5
_AGES = (3600, 7 * 86400, 90 * 86400, float("inf"))
"""Recent items are tried first, since some services list every match before they return any."""


async def probe(connector: Api[Any]) -> list[Stage]:
    stages = [Stage("reachable", Verdict.PASSED, connector.base_url)]
    try:
        account = await connector.sign_in()
    except Exception as error:
        if connector.manifest.error_class(error) is ErrorClass.CREDENTIAL:
            stages.append(Stage("credential", Verdict.DENIED, str(error)))
        else:
            failed = Stage("reachable", Verdict.FAILED, described(error), "Correct source.url, or try later.")
            stages = [failed, Stage("credential", Verdict.SKIPPED)]
        return [*stages, Stage("rights", Verdict.SKIPPED)]
    stages.append(Stage("credential", Verdict.PASSED, account.name or account.id))
    try:
        stages += await _rights(connector)
    except Exception as error:
        denied = connector.manifest.error_class(error) is ErrorClass.CREDENTIAL
        remedy = "" if denied else "Give the account the right to read it, or narrow source.scope."
        return [
            *stages,
            Stage("rights", Verdict.DENIED if denied else Verdict.FAILED, described(error), remedy),
        ]
    return [*stages, await _sample(connector)] if connector.scope else stages


async def _rights(connector: Api[Any]) -> list[Stage]:
    catalog = await connector.refresh_scope()
    unmet = unmet_wishes(connector.settings, catalog)
    stages = [Stage("scope", Verdict.FAILED, f"{name}: {reason}") for name, reason in unmet.items()]
    if blocked := [entry for entry in catalog if entry.obstacle == connector.why_left_out(entry)]:
        detail = f"{len(blocked)} cannot be read, such as {blocked[0].name}: {blocked[0].obstacle}"
        stages.append(Stage("scope", Verdict.WARNING, detail))
    share = f"{len(connector.scope)} of {len(catalog)} {connector.manifest.scope} would be read"
    if not connector.scope:
        return [
            *stages,
            Stage("rights", Verdict.FAILED, share, "Widen source.scope, or the account's rights."),
        ]
    first = next(iter(connector.scope.values()))
    async for _ in connector.fetch(as_time(connector.client.now - 3600), first):
        break
    return [*stages, Stage("rights", Verdict.PASSED, f"{share}; {first.name} was tried")]


async def _sample(connector: Api[Any]) -> Stage:
    """Reads one entity from a listing, as a run does, and then by id, as a webhook or a retry would."""
    reader, restricted, subject = Reader(connector), 0, "a listing"
    try:
        async for found in _recent(connector):
            subject = found.id
            if (await reader.listed(found)).entity and (entity := (await reader.fresh(found.id)).entity):
                size = len(entity.to_json())
                return Stage("sample", Verdict.PASSED, f"{found.id} was read in full, as {size} bytes")
            if (restricted := restricted + 1) == _ENTITIES_TRIED:
                break
    except Exception as error:
        denied = connector.manifest.error_class(error) is ErrorClass.CREDENTIAL
        verdict = Verdict.DENIED if denied else Verdict.FAILED
        return Stage("sample", verdict, f"{subject}: {described(error)}", "A run would fail in the same way.")
    if restricted:
        detail = f"the {restricted} tried, such as {subject}, count as restricted and would be ignored"
        return Stage(
            "sample", Verdict.WARNING, detail, "To send such content, set source.include_restricted."
        )
    return Stage("sample", Verdict.SKIPPED, f"the first {connector.manifest.scope} hold nothing to read")


async def _recent(connector: Api[Any]) -> AsyncIterator[Found]:
    containers = list(connector.scope.values())[:_CONTAINERS_TRIED]
    oldest = connector.settings.since.timestamp() if connector.settings.since else 0
    seen = set()
    for start in dict.fromkeys(max(connector.client.now - age, oldest) for age in _AGES):
        for container in containers:
            async for found in connector.fetch(as_time(start), container):
                if isinstance(found, Found) and found.id not in seen:
                    seen.add(found.id)
                    yield found
