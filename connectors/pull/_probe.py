"""`doorstep check` for an API source."""

from typing import TYPE_CHECKING, Any

from connectors.contract import ErrorClass, Stage, Verdict, described
from connectors.pull._cursors import as_time
from connectors.pull._scope import unmet_wishes

if TYPE_CHECKING:
    from connectors.pull._connector import ApiConnector


async def probe(connector: "ApiConnector[Any]") -> list[Stage]:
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
        return [*stages, *await _rights(connector)]
    except Exception as error:
        denied = connector.manifest.error_class(error) is ErrorClass.CREDENTIAL
        remedy = "" if denied else "Give the account the right to read it, or narrow source.scope."
        return [
            *stages,
            Stage("rights", Verdict.DENIED if denied else Verdict.FAILED, described(error), remedy),
        ]


async def _rights(connector: "ApiConnector[Any]") -> list[Stage]:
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
