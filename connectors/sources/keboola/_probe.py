"""`doorstep check` for Keboola. It starts no export."""

from connectors.contract import CredentialError, Stage, Verdict, described
from connectors.sources.keboola._plan import plan
from connectors.sources.keboola._settings import KeboolaSettings, KeboolaTable
from connectors.sources.keboola._storage import Storage


async def probe(storage: Storage, settings: KeboolaSettings) -> list[Stage]:
    reachable, no_rights = Stage("reachable", Verdict.PASSED, settings.url), Stage("rights", Verdict.SKIPPED)
    try:
        token = await storage.token()
    except CredentialError as error:
        return [reachable, Stage("credential", Verdict.DENIED, str(error)), no_rights]
    except Exception as error:
        failed = Stage("reachable", Verdict.FAILED, described(error), "Correct source.url, or try later.")
        return [failed, Stage("credential", Verdict.SKIPPED), no_rights]
    detail = f"project {token.owner.name} ({token.owner.id})"
    return [
        reachable,
        Stage("credential", Verdict.PASSED, f"{detail}, until {token.expires}" if token.expires else detail),
        *[await _rights(storage, name, wanted) for name, wanted in settings.tables.items()],
    ]


async def _rights(storage: Storage, name: str, wanted: KeboolaTable) -> Stage:
    try:
        columns = plan(name, wanted, await storage.table(wanted.id)).columns
    except Exception as error:
        verdict = Verdict.DENIED if isinstance(error, CredentialError) else Verdict.FAILED
        return Stage("rights", verdict, f"{name}: {described(error)}")
    return Stage("rights", Verdict.PASSED, f"{name}: {wanted.id} has {len(columns)} column(s) to read")
