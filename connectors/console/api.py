"""The JSON API. It reads and probes, and changes nothing."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import Request

from connectors.console import openapi
from connectors.console.context import carry_out, connector_of, console_of
from connectors.console.openapi import Operation
from connectors.contract import CatalogEntry, Stage, installed_types
from connectors.operate.checking import catalog, check
from connectors.operate.configuring import probing
from connectors.operate.configuring.draft import SINKS
from connectors.operate.configuring.proposal import Proposal
from connectors.operate.configuring.source_types import Described, described_type
from connectors.operate.describing.toml_text import toml_value
from connectors.operate.inspecting.trend import Point
from connectors.operate.inspecting.watch import Watched
from connectors.runtime.settings import load_settings
from connectors.runtime.snapshot import Snapshot


class Trial(BaseModel):
    """Settings by dotted key, such as `source.url`, with each secret as its text."""

    model_config = ConfigDict(extra="forbid")

    settings: dict[str, str | bool | int | float | list[str | int] | dict[str, Any]]


@dataclass
class Check:
    passed: bool
    parts: dict[str, list[Stage]]


@dataclass(frozen=True)
class Offered(CatalogEntry):
    left_out: str | None = None


@dataclass
class Status:
    """`health` is the exit code of `doorstep status`. `trouble` says why there is no snapshot.

    The state `overdue` has the health 1. The snapshot's `totals` outlast a restart, unlike its `delivered`.
    """

    name: str
    type: str
    health: int
    trouble: str | None
    snapshot: Snapshot | None


@dataclass
class StatusWithHistory(Status):
    history: list[Point]


@dataclass
class StatusWithSinks(StatusWithHistory):
    """In a sink's history, the backlog is what waits for that sink."""

    sink_history: dict[str, list[Point]]


async def list_types(request: Request) -> list[Described]:
    """Every installed type of source, with its manifest."""
    return await carry_out(console_of(request).folder, lambda: list(map(described_type, installed_types())))


async def get_type(request: Request) -> Described:
    """One type of source, with its manifest."""
    return await carry_out(console_of(request).folder, lambda: described_type(_type(request)))


async def check_trial(request: Request, body: Trial) -> Check:
    """Probe a source with settings that are not saved, and the sink too if they name one."""
    has_sink = any(key.partition(".")[0] in SINKS for key in body.settings)
    probe = probing.probe_all if has_sink else probing.probe_source
    return _check(await carry_out(console_of(request).folder, lambda: probe(_proposal(request, body))))


async def catalog_of_trial(request: Request, body: Trial) -> list[Offered]:
    """What a source offers to read, with settings that are not saved."""
    folder = console_of(request).folder
    return _offered(await carry_out(folder, lambda: probing.catalog(_proposal(request, body))))


async def list_status(request: Request) -> list[Status]:
    """The latest status of every connector, with trouble first."""
    watch = console_of(request).watch
    if watch.trouble:
        raise HTTPException(503, watch.trouble)
    return list(map(_status, watch.worst_first()))


async def get_status(request: Request) -> StatusWithSinks | StatusWithHistory:
    """One connector's status now, with its throughput and backlog over the last hour."""
    watched = await connector_of(request)
    await console_of(request).watch.refresh(watched, patience=probing.DEADLINE)
    status = StatusWithHistory(**vars(_status(watched)), history=watched.history())
    if not (status.snapshot and status.snapshot.sinks):
        return status
    histories = {sink.name: watched.trend_of(sink.name).points() for sink in status.snapshot.sinks}
    return StatusWithSinks(**vars(status), sink_history=histories)


async def check_connector(request: Request) -> Check:
    """Probe a connector's state, source and sinks, as `doorstep check` does."""
    config = (await connector_of(request)).config
    return _check(await carry_out(config, lambda: check.check(load_settings(config), probing.PART_DEADLINE)))


async def catalog_of_connector(request: Request) -> list[Offered]:
    """What a connector's source offers to read, as `doorstep catalog` lists it."""
    config = (await connector_of(request)).config
    return _offered(await carry_out(config, lambda: catalog.catalog(load_settings(config))))


async def describe(request: Request) -> dict[str, Any]:
    """This description."""
    return openapi.description(OPERATIONS)


def _type(request: Request) -> str:
    name: str = request.path_params["type"]
    if name not in installed_types():
        raise HTTPException(404, f"No source has the type {name}. See /api/types.")
    return name


def _proposal(request: Request, trial: Trial) -> Proposal:
    console = console_of(request)
    proposal = Proposal(_type(request), console.folder / "trial.toml", console.protected, None)
    proposal.fill({key: v if isinstance(v, str) else toml_value(v) for key, v in trial.settings.items()})
    return proposal


def _check(parts: dict[str, list[Stage]]) -> Check:
    return Check(not check.exit_code(stage for stages in parts.values() for stage in stages), parts)


def _offered(entries: list[tuple[CatalogEntry, str | None]]) -> list[Offered]:
    return [Offered(**asdict(entry), left_out=why) for entry, why in entries]


def _status(it: Watched) -> Status:
    snapshot = None if it.trouble else it.snapshot
    trouble = None if snapshot else it.trouble or "It has not been read yet."
    return Status(it.name, it.listing.source_type, it.health, trouble, snapshot)


OPERATIONS = [
    Operation("GET", "/types", list_types),
    Operation("GET", "/types/{type}", get_type),
    Operation("POST", "/types/{type}/check", check_trial),
    Operation("POST", "/types/{type}/catalog", catalog_of_trial),
    Operation("GET", "/status", list_status),
    Operation("GET", "/connectors/{name}/status", get_status),
    Operation("GET", "/connectors/{name}/check", check_connector),
    Operation("GET", "/connectors/{name}/catalog", catalog_of_connector),
    Operation("GET", "/openapi.json", describe),
]
ROUTES = [operation.route() for operation in OPERATIONS]
