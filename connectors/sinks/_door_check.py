"""What `doorstep check` can learn of a door without posting to it."""

from connectors.contract import Answer, Outcome, Stage, Verdict
from gateway_client import Door
from gateway_client.template import PathTemplate

PAGE_REMEDY = (
    "If that is a login or error page, correct the URL or the credential. Set door.accept_if to be sure."
)


async def probe_stages(door: Door) -> list[Stage]:
    settings = door.settings
    answer = await (door.probe() if settings.probe else door.reach())
    # Only the platform's door is known to answer a HEAD as it would a POST.
    is_platform = settings.probe and not (settings.endpoint or door.url_varies)
    no_flow = [Stage("flow", Verdict.SKIPPED)] if is_platform else []
    reached = Stage("reachable", Verdict.PASSED, door.address)
    if answer.status == 407:
        return [Stage("proxy", Verdict.DENIED, str(answer), answer.remedy), *no_flow]
    if is_denial(answer) and (is_platform or answer.status != 403):
        return [reached, Stage("credential", Verdict.DENIED, door.explain_stop(answer)), *no_flow]
    if _is_out_of_reach(answer, is_platform=is_platform, proxied=settings.secret("proxy") is not None):
        remedy = (
            answer.remedy or f"Start the door, or correct door.{'endpoint' if settings.endpoint else 'url'}."
        )
        if not answer.remedy and settings.secret("proxy"):
            remedy += " Check door.proxy too."
        failed = Stage("reachable", Verdict.FAILED, f"{door.address}: {answer}", remedy)
        return [failed, Stage("credential", Verdict.SKIPPED), *no_flow]
    if not settings.probe:
        unreached = Stage("reachable", Verdict.SKIPPED, "through a proxy, that takes the probe")
        return [
            unreached if settings.secret("proxy") else reached,
            Stage("credential", Verdict.SKIPPED, "door.probe is off"),
        ]
    stages = [reached, *(_platform_stages(door, answer) if is_platform else [_endpoint_stage(answer)])]
    if answer.is_page and not settings.accept_if:
        detail = "it answers with a web page, and any 2xx to a message counts as delivered"
        stages.append(Stage("reply", Verdict.WARNING, detail, PAGE_REMEDY))
    return stages


def ceiling_stage(door: Door, ceiling: int, flow_files: PathTemplate | None) -> Stage:
    flow_file = flow_files.base if flow_files else door.settings.flow_file
    if flow_file and not flow_file.exists():
        detail = f"{flow_file} does not exist, so the door's 413 decides"
        return Stage("ceiling", Verdict.WARNING, detail, "Create it, or correct door.flow_file.")
    if flow_files:
        return Stage("ceiling", Verdict.PASSED, "that of each message's flow")
    if flow_file and door.flow_varies:
        detail = f"{flow_file} sets it for every flow"
        return Stage("ceiling", Verdict.WARNING, detail, "Write {flow} in door.flow_file.")
    return Stage("ceiling", Verdict.PASSED, f"{ceiling:,} bytes")


def is_denial(answer: Answer) -> bool:
    """Only a real refusal counts: a status that `door.outcomes` maps to "stop" may be just for the HEAD."""
    return answer.outcome is Outcome.STOP and answer.status in (None, 401, 403)


def _is_out_of_reach(answer: Answer, *, is_platform: bool, proxied: bool) -> bool:
    if answer.outcome is not Outcome.UNAVAILABLE:
        return False
    if is_platform:
        return answer.status not in (404, 405, 429, 501)
    # Some proxies answer 500 for a door that they cannot reach.
    return answer.status in (None, 400, 421, 426, 502, 503, 504) or (proxied and answer.status == 500)


def _platform_stages(door: Door, answer: Answer) -> list[Stage]:
    admitted = Stage("credential", Verdict.PASSED, "not refused")
    if answer.status == 404:
        remedy = "Create the flow, or correct door.flow. A daemon would wait for it."
        return [admitted, Stage("flow", Verdict.FAILED, f"{door.address} answered 404", remedy)]
    if answer.outcome is Outcome.ACCEPTED:
        return [admitted, Stage("flow", Verdict.PASSED, door.settings.flow or "")]
    return [admitted, Stage("flow", Verdict.SKIPPED, f"the probe got {answer}")]


def _endpoint_stage(answer: Answer) -> Stage:
    if answer.outcome is Outcome.ACCEPTED:
        return Stage("credential", Verdict.PASSED, "not refused")
    detail = f"a HEAD request got {answer}"
    if answer.status == 403 or 300 <= (answer.status or 0) < 400:
        return Stage(
            "credential", Verdict.WARNING, detail, "If a message gets that too, nothing is delivered."
        )
    return Stage("credential", Verdict.SKIPPED, f"{detail}, which says nothing of a message")
