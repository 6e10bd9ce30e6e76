"""Adding a source, or editing one, a step at a time. Nothing is written before the last."""

from contextlib import suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from connectors.console.context import Form, Notice, carry_out, connector_of, console_of
from connectors.console.controls import sections
from connectors.console.once import form_route
from connectors.console.pages import MOST_ROWS
from connectors.console.rendering import page, redirect
from connectors.contract import CatalogEntry, SettingError, connector_class, installed_sinks
from connectors.operate import acting
from connectors.operate.checking import owners
from connectors.operate.configuring import probing, saving
from connectors.operate.configuring.proposal import Proposal, SharedConfigError
from connectors.operate.configuring.source_types import source_types
from connectors.operate.describing.steps import ALLOW_LIST, Step, step_of
from connectors.operate.describing.toml_text import toml_value
from connectors.operate.inspecting.watch import name_of
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.settings import load_settings
from gateway_client.config import ConfigError

Catalog = list[tuple[CatalogEntry, str | None]]


async def show_types(request: Request, chosen: str = "", name: str = "", mistake: str = "") -> Response:
    types = await carry_out(console_of(request).folder, source_types)
    return page(
        request, "types", 422 if mistake else 200, types=types, chosen=chosen, name=name, mistake=mistake
    )


async def choose_type(request: Request, form: Form) -> Response:
    console, chosen, name = console_of(request), form.get("type", ""), form.get("name", "").strip()

    def begin() -> Proposal | SettingError | SharedConfigError:
        try:
            return Proposal.new(chosen, console.folder, name, console.protected)
        except (SettingError, SharedConfigError) as error:
            return error

    if isinstance(begun := await carry_out(console.folder, begin), Proposal):
        return _first_step(request, begun)
    return await show_types(
        request, chosen, name, f"This {begun}" if isinstance(begun, SettingError) else str(begun)
    )


async def edit(request: Request, _: Form) -> Response:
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
    draft, step = _draft_and_step(request)
    proposal = draft.copy()
    is_checked = "checked" in request.query_params or step in (Step.PROBE, Step.REVIEW)
    findings = await carry_out(proposal.path, lambda: proposal.findings(step)) if is_checked else {}
    if step is Step.REVIEW and proposal.strays():  # Each unknown key has its own line and button.
        findings = {"": "Remove what is no setting, and the rest is checked."}
    values: dict[str, Any] = {"report": {}, "entries": [], "trouble": []}
    try:
        if step in (Step.PROBE, Step.REVIEW) and not findings:
            probe = probing.probe_source if step is Step.PROBE else probing.review
            values["report"] = await carry_out(proposal.path, lambda: probe(proposal))
        elif step is Step.SCOPE:
            # List the catalog without the invalid choices: it is needed most to correct them.
            unchosen = proposal.copy()
            unchosen.fill({}, (key for key in findings if _step_of_key(proposal, key) is step))
            values["entries"] = await carry_out(proposal.path, lambda: probing.catalog(unchosen))
    except ExitError as error:
        values["trouble"] = error.lines
    steps, shown = proposal.questions.steps(), sections(proposal, step, findings)
    choices = _choices(proposal, values["entries"][:MOST_ROWS])
    for control in shown["source"].usual if choices else ():
        if control.setting.key == ALLOW_LIST:  # Leave ticked patterns out of the text box.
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
        findings=[(key, _step_of_key(proposal, key) or step, words) for key, words in findings.items()],
        strays={key: (meant, _step_of_key(proposal, meant)) for key, meant in proposal.strays().items()},
        host_key=probing.offered_host_key(values["report"]),
        sink_types=installed_sinks(),
        choices=choices,
        most=MOST_ROWS,
        **values,
    )


async def take_step(request: Request, form: Form) -> Response:
    """Handles any button of a step, saving its answers. A button with `go` navigates despite mistakes."""
    draft, step = _draft_and_step(request)
    here, steps = f"/drafts/{request.path_params['draft']}", draft.questions.steps()
    with explained_errors(draft.path):
        _fill(draft, form)
        if is_renamed := (name := form.get("name", draft.name).strip()) != draft.name:
            draft.rename(name)
    if "add_sink" in form or form.get("sink_name", "").strip():  # Any button adds a sink that was named.
        return _add_sink(request, draft, form)
    if form.get("go", "").partition("?")[0] in steps:
        return redirect(request, f"{here}/{form['go']}")
    if is_renamed or "remove_sink" in form or "remove_stray" in form:
        draft.remove_sink(form.get("remove_sink", ""))
        draft.remove_stray(form.get("remove_stray", ""))
        return redirect(request, f"{here}/{step}")
    proposal = draft.copy()
    if step is Step.REVIEW:
        return await _save(request, proposal)
    findings = await carry_out(proposal.path, lambda: proposal.findings(step))
    homes = {_step_of_key(proposal, key) or step for key in findings}
    to_mend = next((each for each in steps[: steps.index(step) + 1] if each in homes), None)
    following = f"{to_mend}?checked" if to_mend else steps[steps.index(step) + 1]
    return redirect(request, f"{here}/{following}")


async def discard(request: Request, _: Form) -> Response:
    console_of(request).drafts.pop(request.path_params["draft"])
    return redirect(request, "/")


def _add_sink(request: Request, draft: Proposal, form: Form) -> Response:
    here, name = f"/drafts/{request.path_params['draft']}/{Step.SINK}", form.get("sink_name", "").strip()
    try:
        draft.add_sink(name, form.get("sink_type", ""))
    except SettingError as error:
        notice = console_of(request).notices.add(Notice([], [f"No sink was added: {name!r} {error}"]))
        return redirect(request, f"{here}?notice={notice}")
    return redirect(request, f"{here}#sinks.{name}")


async def _save(request: Request, proposal: Proposal) -> Response:
    console, config = console_of(request), proposal.path
    saved = await carry_out(config, lambda: saving.save(proposal))
    console.drafts.pop(request.path_params["draft"])
    await console.watch.list()

    def afterwards() -> dict[str, Any]:
        with suppress(ConfigError, ExitError):  # It is saved. Its own page will show any error.
            doubts = owners.unreadable_secrets(load_settings(config))
            return {"doubts": doubts, "is_running": bool(acting.state_of(config).holder())}
        return {"doubts": [], "is_running": False}

    values = await carry_out(config, afterwards) | {"command": saving.start_command(config)}
    return page(request, "saved", proposal=proposal, name=name_of(config), saved=saved, **values)


def _fill(proposal: Proposal, form: Form) -> None:
    """Copies a form's answers into the proposal. A field with a dot in its name is a setting."""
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


def _step_of_key(proposal: Proposal, key: str) -> Step | None:
    if key == "name":
        return Step.REVIEW
    setting = proposal.form.get(key.partition("[")[0])
    return step_of(setting) if setting else None


def _first_step(request: Request, proposal: Proposal) -> Response:
    return redirect(
        request, f"/drafts/{console_of(request).drafts.add(proposal)}/{proposal.questions.steps()[0]}"
    )


def _draft_and_step(request: Request) -> tuple[Proposal, Step]:
    if not (proposal := console_of(request).drafts.get(request.path_params["draft"])):
        raise HTTPException(404, "This draft was saved, discarded or left for an hour. Begin again.")
    if (step := request.path_params["step"]) not in proposal.questions.steps():
        raise HTTPException(404, "This form has no such step. Go back to it.")
    return proposal, Step(step)


ROUTES = [
    Route("/add", show_types),
    form_route("/add", choose_type),
    form_route("/connectors/{name}/edit", edit),
    form_route("/drafts/{draft}/discard", discard),
    Route("/drafts/{draft}/{step}", show_step),
    form_route("/drafts/{draft}/{step}", take_step),
]
