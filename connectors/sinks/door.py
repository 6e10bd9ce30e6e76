"""The door as a sink."""

import asyncio
import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from connectors.contract import (
    Answer,
    CredentialError,
    Destination,
    Item,
    Log,
    Message,
    Outcome,
    Sink,
    SinkManifest,
    SinkSetup,
    Stage,
    register_sink,
)
from connectors.sinks._door_check import PAGE_REMEDY, ceiling_stage, is_denial, probe_stages
from gateway_client import Ceiling, Door, DoorSettings, Template, TemplateError
from gateway_client.template import Lookup, PathTemplate

PROBE_DEADLINE = 2.0
"""A door that is slow to answer the probe must not delay the start."""
_FLOWS_REMEMBERED = 1024
_UNIQUE_TO_A_MESSAGE = frozenset({"name", "stem", "path", "identity", "correlation", "member", "part"})


class DoorSink(Sink):
    is_concurrent = True

    def __init__(self, door: Door, window: int, log: Log, placeholders: frozenset[str] = frozenset()) -> None:
        settings = door.settings
        self.door = door
        self.platform = door if settings.journal_url else None
        self.flow = None if door.flow_varies else settings.flow
        self.window = window
        self.placeholders = placeholders
        self.url_varies = door.url_varies
        url_and_flow = Template(f"{settings.queue_url} {settings.flow or ''}", placeholders)
        in_url = set(url_and_flow.names) - {"connector"}
        self._names_messages = not in_url.isdisjoint(_UNIQUE_TO_A_MESSAGE)
        self._names_nothing_else = in_url <= _UNIQUE_TO_A_MESSAGE
        self._names_paths = "path" in in_url
        self.reworded: Callable[[str], str] = lambda advice: advice
        self._log = log
        self._warned_of_page = False
        self._ceiling_in = lru_cache(_FLOWS_REMEMBERED)(self._new_ceiling)
        flow_files = settings.flow_file and PathTemplate(settings.flow_file, {*placeholders, "flow"})
        self._flow_files = flow_files if flow_files and flow_files.template.names else None
        self._ceiling = self._new_ceiling(None if self._flow_files else settings.flow_file)
        if self._flow_files:
            self.placeholders |= {"flow"}

    @property
    def ceiling(self) -> int:
        return self._ceiling.bytes

    def destination(self, message: Message, correlation: str) -> Destination:
        lookup = self.door.lookup(message, correlation)
        try:
            return Destination(
                url=self.door.target(lookup) if self.url_varies else None,
                flow=lookup("flow") if self.door.flow_varies else None,
                ceiling=self._ceiling_in(self._flow_files.fill(lookup)) if self._flow_files else None,
                family=self._family(lookup) if self._names_messages else None,
                family_is_all=self._names_nothing_else and not (self._names_paths and lookup("dir")),
            )
        except TemplateError:
            return Destination()  # The delivery attempt reports the error.

    def describe(self, message: Message, correlation: str) -> str:
        method, url, headers, form = self.door.preview(self.door.lookup(message, correlation))
        details = [f"{name}: {value}" for name, value in headers.items()]
        details += [f"form {name}={value}" for name, value in form.items()]
        return "; ".join([f"{method} {url.replace('%7Bcorrelation%7D', '{correlation}')}", *details])

    async def aclose(self) -> None:
        await self.door.aclose()

    async def open(self) -> None:
        if not self.door.settings.probe or self.door.settings.endpoint or self.url_varies:
            return
        with suppress(TimeoutError):
            answer = await asyncio.wait_for(self.door.probe(), PROBE_DEADLINE)
            if is_denial(answer):
                raise CredentialError(self.reworded(self.door.explain_stop(answer)))

    async def deliver(self, item: Item, correlation: str) -> Answer:
        assert isinstance(item, Message)
        answer = await self.door.post(item, correlation)
        if answer.outcome is Outcome.STOP:
            return replace(answer, detail=self.reworded(self.door.explain_stop(answer)))
        if answer.is_page and not self._warned_of_page:
            self._warned_of_page = True
            detail = f"{self.door.address} answered with a web page, which counts as delivered. {PAGE_REMEDY}"
            self._log.warning("reply_is_a_page", detail=self.reworded(detail))
        if answer.remedy:
            return replace(answer, detail=f"{answer.detail.rstrip('.')}. {self.reworded(answer.remedy)}")
        return answer

    async def check_connection(self) -> list[Stage]:
        return [*await probe_stages(self.door), ceiling_stage(self.door, self.ceiling, self._flow_files)]

    def _family(self, lookup: Lookup) -> str:
        def shared(name: str) -> str | None:
            if name == "path":
                return posixpath.join(lookup("dir") or "", "*")
            return "*" if name in _UNIQUE_TO_A_MESSAGE else lookup(name)

        return self.door.target(shared)

    def _new_ceiling(self, flow_file: Path | None) -> Ceiling:
        key = self.door.settings.ceiling_key
        return Ceiling(
            flow_file, key, lambda detail: self._log.warning("flow_file_unreadable", detail=detail)
        )


def _build(setup: SinkSetup[DoorSettings], log: Log) -> DoorSink:
    templates = (Template(text, setup.placeholders) for text in setup.settings.templates().values())
    used = frozenset(name for template in templates for name in template.names)
    sink = DoorSink(Door(setup.settings, setup.connector, setup.placeholders), setup.window, log, used)
    sink.reworded = setup.reworded
    return sink


register_sink(
    SinkManifest(
        "door",
        "HTTP endpoint",
        DoorSettings,
        _build,
        outage="door unavailable",
        templates=DoorSettings.templates,
    )
)
