"""Adding a source, or editing one, a step at a time. Nothing is written before the last."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from connectors.console.context import Form, carry_out, connector_of, console_of, form_of
from connectors.console.controls import sections
from connectors.console.pages import MOST_ROWS
from connectors.console.rendering import page, redirect
from connectors.contract import CatalogEntry, SettingError, connector_class
from connectors.operate import probing, saving
from connectors.operate.proposal import Proposal, SharedConfigError
from connectors.operate.source_types import source_types
from connectors.operate.steps import ALLOW_LIST, Step, step_of
from connectors.operate.toml_text import toml_value
from connectors.operate.watch import name_of
from connectors.runtime.errors import ExitError, explained_errors

Catalog = list[tuple[CatalogEntry, str | None]]


async def choose_type(request: Request) -> Response:
    console, form, mistake = console_of(request), await form_of(request), ""
    chosen, name = form.get("type", ""), form.get("name", "").strip()

    def begin() -> Proposal | SettingError | SharedConfigError:
        try:
            return Proposal.new(chosen, console.folder, name, console.protected)
        except (SettingError, SharedConfigError) as error:
            return error

    if request.method == "POST":
        if isinstance(begun := await carry_out(console.folder, begin), Proposal):
            return _first_step(request, begun)
        mistake = f"This {begun}" if isinstance(begun, SettingError) else str(begun)
    types = await carry_out(console.folder, source_types)
    return page(
        request, "types", 422 if mistake else 200, types=types, chosen=chosen, name=name, mistake=mistake
    )


async def edit(request: Request) -> Response:
    it, protected = await connector_of(request), console_of(request).protected

    def begin() -> Proposal | SharedConfigError:
        try:
            return Proposal.editing(it.config, protected)
        except SharedConfigError as error:
            return error

    if isinstance(begun := await carry_out(it.config, begin), Proposal):
        return _first_step(request, begun)
    return page(request, "by_hand", 409, it=it, why=str(begun))


async def show_step(request: Request) -> Response:
    draft, step = _place(request)
    proposal = draft.copy()
    is_checked = "checked" in request.query_params or step in (Step.PROBE, Step.REVIEW)
    findings = await carry_out(proposal.path, lambda: proposal.findings(step)) if is_checked else {}
    values: dict[str, Any] = {"report": {}, "entries": [], "trouble": []}
    try:
        if step in (Step.PROBE, Step.REVIEW) and not findings:
            probe = probing.probe_source if step is Step.PROBE else probing.probe_all
            values["report"] = await carry_out(proposal.path, lambda: probe(proposal))
        elif step is Step.SCOPE:
            # The catalog is needed most when what was chosen from it is wrong.
            unchosen = proposal.copy()
            unchosen.fill({}, (key for key in findings if _home(proposal, key) is step))
            values["entries"] = await carry_out(proposal.path, lambda: probing.catalog(unchosen))
    except ExitError as error:
        values["trouble"] = error.lines
    steps, shown = proposal.questions.steps(), sections(proposal, step, findings)
    choices = _choices(proposal, values["entries"][:MOST_ROWS])
    for control in shown["source"].usual if choices else ():
        if control.setting.key == ALLOW_LIST:  # What has a tick box is left out of the box of text.
            ticked = {pattern for _, pattern, _ in choices}
            control.text = "\n".join(line for line in control.text.split("\n") if line not in ticked)
    return page(
        request,
        "step",
        422 if findings else 200,
        proposal=proposal,
        manifest=connector_class(proposal.source_type).manifest,
        here=f"/drafts/{request.path_params['draft']}",
        step=step,
        steps=steps,
        sections=shown,
        findings=[(key, _home(proposal, key) or step, words) for key, words in findings.items()],
        choices=choices,
        most=MOST_ROWS,
        **values,
    )


async def take_step(request: Request) -> Response:
    form = await form_of(request)
    draft, step = _place(request)
    if step is Step.REVIEW:
        return await _save(request, draft.copy())
    with explained_errors(draft.path):
        _fill(draft, form)
    proposal, steps = draft.copy(), draft.questions.steps()
    findings = await carry_out(proposal.path, lambda: proposal.findings(step))
    homes = {_home(proposal, key) or step for key in findings}
    to_mend = next((each for each in steps[: steps.index(step) + 1] if each in homes), None)
    following = f"{to_mend}?checked" if to_mend else steps[steps.index(step) + 1]
    return redirect(request, f"/drafts/{request.path_params['draft']}/{following}")


async def discard(request: Request) -> Response:
    console_of(request).drafts.pop(request.path_params["draft"])
    return redirect(request, "/")


async def _save(request: Request, proposal: Proposal) -> Response:
    console = console_of(request)
    saved = await carry_out(proposal.path, lambda: saving.save(proposal))
    console.drafts.pop(request.path_params["draft"])
    await console.watch.list()
    command = saving.start_command(proposal.path)
    return page(
        request, "saved", proposal=proposal, name=name_of(proposal.path), saved=saved, command=command
    )


def _fill(proposal: Proposal, form: Form) -> None:
    """A field with a dot in its name is a setting."""
    if "sink" in form:
        proposal.choose_sink(form["sink"])
    others = set(proposal.sinks) - set(proposal.chosen_sinks)
    answers = {key: text for key, text in form.items() if "." in key and key.partition(".")[0] not in others}
    if ALLOW_LIST in answers and (picks := form.getlist("pick")):
        typed = filter(None, map(str.strip, answers[ALLOW_LIST].splitlines()))
        patterns = list(dict.fromkeys([*picks, *typed]))
        answers[ALLOW_LIST] = toml_value(patterns)
        if set(patterns) == set(_allowed(proposal)):
            del answers[ALLOW_LIST]
    proposal.fill(answers, form.getlist("remove"))


def _choices(proposal: Proposal, entries: Catalog) -> list[tuple[CatalogEntry, str, bool]]:
    if ALLOW_LIST not in proposal.form:
        return []
    patterns = [(entry, probing.pattern_for(entry)) for entry, _ in entries]
    return [(entry, pattern, pattern in _allowed(proposal)) for entry, pattern in patterns]


def _allowed(proposal: Proposal) -> list[str]:
    return proposal.text(proposal.form[ALLOW_LIST]).split("\n") if ALLOW_LIST in proposal.form else []


def _home(proposal: Proposal, key: str) -> Step | None:
    return step_of(proposal.form[key]) if key else None


def _first_step(request: Request, proposal: Proposal) -> Response:
    return redirect(
        request, f"/drafts/{console_of(request).drafts.add(proposal)}/{proposal.questions.steps()[0]}"
    )


def _place(request: Request) -> tuple[Proposal, Step]:
    if not (proposal := console_of(request).drafts.get(request.path_params["draft"])):
        raise HTTPException(404, "This draft was saved, discarded or left for an hour. Begin again.")
    if (step := request.path_params["step"]) not in proposal.questions.steps():
        raise HTTPException(404, "This form has no such step. Go back to it.")
    return proposal, Step(step)


ROUTES = [
    Route("/add", choose_type, methods=["GET", "POST"]),
    Route("/connectors/{name}/edit", edit, methods=["POST"]),
    Route("/drafts/{draft}/discard", discard, methods=["POST"]),
    Route("/drafts/{draft}/{step}", show_step),
    Route("/drafts/{draft}/{step}", take_step, methods=["POST"]),
]
