"""One `/metrics`, `/healthz` and `/readyz` for all connectors, which it asks over their control sockets."""

import asyncio
import signal
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from connectors.operate.supervisor._forking import SIGNALS
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.errors import ExitError
from connectors.runtime.listener import MOST_CONNECTIONS
from connectors.runtime.snapshot import READY, State
from connectors.runtime.state import StateDirectory
from gateway_client.serving import server_config

_DEADLINE = 5


def serve(listener: socket.socket, states: Mapping[str, Path | None]) -> int:
    """`states` has each connector's state directory, by its name. None if its config does not say."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    config = server_config(_app(states), idle_deadline=10, grace=_DEADLINE)
    config.limit_concurrency = MOST_CONNECTIONS
    asyncio.run(uvicorn.Server(config).serve([listener]))
    return 0


def _app(states: Mapping[str, Path | None]) -> Starlette:
    async def ask_all(action: str) -> dict[str, Any]:
        answers = await asyncio.gather(*(_ask(state, action) for state in states.values()))
        return dict(zip(states, answers, strict=True))

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(_Merged(await ask_all("metrics"))), media_type=CONTENT_TYPE_LATEST)

    async def health(_: Request) -> Response:
        """One connector's trouble is no reason to restart them all."""
        return PlainTextResponse("alive\n")

    async def readiness(_: Request) -> Response:
        found = {
            name: status["state"] if status else State.STOPPED
            for name, status in (await ask_all("status")).items()
        }
        lines = "".join(f"{name}: {state}\n" for name, state in found.items())
        return PlainTextResponse(
            lines, 200 if found and all(state in READY for state in found.values()) else 503
        )

    return Starlette(
        routes=[Route("/metrics", metrics), Route("/healthz", health), Route("/readyz", readiness)]
    )


async def _ask(state: Path | None, action: str) -> Any:
    with suppress(NoAnswerError, ExitError):
        return await ask(StateDirectory(state).socket, action, _DEADLINE) if state else None
    return None


class _Merged(Collector):
    def __init__(self, texts: Mapping[str, str | None]) -> None:
        self._texts = texts

    def collect(self) -> Iterable[Metric]:
        up = GaugeMetricFamily("doorstep_up", "1 if the connector's process answers.", labels=["connector"])
        families: dict[str, Metric] = {}
        for name, text in self._texts.items():
            up.add_metric([name], text is not None)
            for family in _labelled(text or "", name):
                if families.setdefault(family.name, family) is not family:
                    families[family.name].samples += family.samples
        return [up, *families.values()]


def _labelled(text: str, connector: str) -> Iterator[Metric]:
    """Adds the `connector` label to every sample, since the process metrics lack it."""
    for family in text_string_to_metric_families(text):
        family.samples = [s._replace(labels={**s.labels, "connector": connector}) for s in family.samples]
        yield family
