"""`doorstep check`: probes the state, the source and the sink. It consumes and posts nothing."""

import asyncio
import os
import re
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from connectors.contract import Stage, Verdict
from connectors.operate import fleet
from connectors.operate.checking import overlap, owners
from connectors.operate.inspection import inspect
from connectors.operate.storage import to_read
from connectors.runtime.errors import ExitCode, ExitError, explained_errors
from connectors.runtime.settings import Settings, load_settings
from connectors.runtime.settings.cluster import ClusterSettings
from connectors.runtime.source_calls import check_source, stages_of
from connectors.runtime.wiring import buffered_messages
from gateway_client import DoorSettings, Template
from gateway_client.config import Address, SettingError

_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|ceph|afs|lustre|glusterfs|fuse\.(sshfs|s3fs|rclone|glusterfs|gcsfuse)"
)


@dataclass
class Report:
    """The results for one config, when several are checked."""

    config: Path
    parts: dict[str, list[Stage]] = field(default_factory=lambda: {"config": []})
    settings: Settings | None = None
    listen: Address | None = None

    @property
    def exit_code(self) -> ExitCode:
        if exit_code(self.parts["config"]):
            return ExitCode.CONFIG
        return exit_code(stage for stages in self.parts.values() for stage in stages)

    def fail(self, stage: str, *lines: str) -> None:
        details = (line.removeprefix(f"{self.config}: ") for line in lines)
        self.parts["config"] += [Stage(stage, Verdict.FAILED, detail) for detail in details]


async def check_all(configs: Sequence[Path], *, offline: bool) -> list[Report]:
    """Checks each config independently, and then that they can all run side by side."""
    reports = list(map(_validated, configs))
    addresses = {report.config: report.listen for report in reports if report.listen}
    connectors = {report.config: report.settings for report in reports if report.settings}
    for clashes in (fleet.state_clashes(connectors), fleet.port_clashes(addresses)):
        for report in reports:
            if clash := clashes.get(report.config):
                report.fail("distinct", clash.at(report.config))
    for report in reports:
        for clash in overlap.clashes(report.settings, connectors) if report.settings else ():
            report.fail("distinct", clash.at(report.config))
    if not offline:
        await asyncio.gather(*map(_probe, reports))
    return reports


def valid_stage(settings: Settings) -> Stage:
    return Stage("valid", Verdict.PASSED, f"{settings.name}, a connector of type {settings.source.type}")


def template_stages(settings: Settings) -> Iterator[Stage]:
    for detail, remedy in settings.likely_mistakes():
        yield Stage("templates", Verdict.WARNING, detail, remedy)
    yield from _overwriting_stages(settings)


def _overwriting_stages(settings: Settings) -> Iterator[Stage]:
    if not (parts := settings.parts):
        return
    # Record numbers restart in each archive member, so a unique URL needs both.
    needed = ["member"] * parts.unpack + ["part"] * bool(parts.split)
    for sink in settings.all_sinks:
        door = sink.setup.settings
        if not (isinstance(door, DoorSettings) and door.method == "PUT"):
            continue
        url = door.queue_url.replace("{flow}", door.flow or "")
        used = Template(url, settings.placeholders).names
        missing = " and ".join(f"{{{name}}}" for name in needed if name not in used)
        if missing and {"identity", "correlation"}.isdisjoint(used):
            detail = (
                f"{sink.setup.key}: parts of one message are PUT to the same URL, and overwrite each other"
            )
            yield Stage("parts", Verdict.WARNING, detail, f"Put {missing} in the URL, or {{identity}}.")


def sibling_stages(config: Path, settings: Settings) -> list[Stage]:
    """Clashes with other configs in the folder. Only warnings, since those configs may not be in use."""
    clashes = [*overlap.clashes(settings, overlap.beside(config, settings))]
    if port := overlap.port_clash(config, settings):
        clashes.append(SettingError(port.cause, port.remedy, key="http.listen"))
    return [Stage("distinct", Verdict.WARNING, clash.at("")) for clash in clashes]


def config_stages(config: Path | None, settings: Settings) -> list[Stage]:
    siblings = sibling_stages(config, settings) if config else []
    return [valid_stage(settings), *template_stages(settings), *siblings]


def _validated(config: Path) -> Report:
    report = Report(config)
    try:
        with explained_errors(config):
            if fleet.is_local_door(config):
                from gateway_client import local_door

                report.listen = local_door.load_settings(config).listen
                report.parts["config"].append(Stage("valid", Verdict.PASSED, "the local door"))
            else:
                report.settings = load_settings(config)
                report.listen = report.settings.http.listen
                report.parts["config"] += [valid_stage(report.settings), *template_stages(report.settings)]
    except ExitError as error:
        report.fail("valid", *error.lines)
    return report


async def _probe(report: Report) -> None:
    try:
        with explained_errors(report.config):
            report.parts |= await check(report.settings) if report.settings else {}
    except ExitError as error:
        report.fail("usable", *error.lines)


async def check(settings: Settings, deadline: float | None = None) -> dict[str, list[Stage]]:
    """Probes everything. A source or sink that misses the `deadline` fails without hiding the rest."""
    shared: dict[str, list[Stage]] = {}
    if settings.cluster.is_used:
        from connectors.operate.replicas.check import cluster_stages

        shared["cluster"] = await asyncio.to_thread(cluster_stages, settings)
        if exit_code(shared["cluster"]):  # Probe the rest without the database.
            settings = settings.model_copy(update={"cluster": ClusterSettings()})
    with to_read(settings) as storage:
        buffered_messages(settings, storage)
    async with inspect(settings) as (connector, sinks):
        state = [state_stage(settings.state_path), *owners.unreadable_secrets(settings)]
        probes = [check_source(connector), *(stages_of(sink.check_connection) for sink in sinks)]
        source, *probed = await asyncio.gather(*(_within(deadline, probe) for probe in probes))
        found = {"state": state, **shared, "source": source}
        for configured, stages in zip(settings.all_sinks, probed, strict=True):
            reworded = configured.setup.reworded
            found[configured.setup.key] = [
                Stage(stage.name, stage.verdict, reworded(stage.detail), reworded(stage.remedy))
                for stage in stages
            ]
        return found


async def check_source_alone(settings: Settings, deadline: float) -> list[Stage]:
    async with inspect(settings) as (connector, _):
        return await _within(deadline, check_source(connector))


async def _within(deadline: float | None, probe: Awaitable[list[Stage]]) -> list[Stage]:
    try:
        async with asyncio.timeout(deadline) as timeout:
            return await probe
    except TimeoutError:
        if not timeout.expired():
            raise
    remedy = "It may be hung or overloaded. If not, check its address and the way to it."
    return [Stage("answer", Verdict.FAILED, f"none came within {deadline:g} s", remedy)]


def exit_code(stages: Iterable[Stage]) -> ExitCode:
    verdicts = {stage.verdict for stage in stages}
    if Verdict.DENIED in verdicts:
        return ExitCode.CREDENTIAL
    return ExitCode.TRY_LATER if Verdict.FAILED in verdicts else ExitCode.OK


def state_stage(path: Path, mounts: Path = Path("/proc/self/mounts")) -> Stage:
    nearest = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        remedy = "Grant that, or set state_dir to a place where it may."
        return Stage("directory", Verdict.FAILED, f"this user may not write in {nearest}", remedy)
    kind = _file_system(nearest.resolve(), mounts)
    if _NETWORK_FILE_SYSTEMS.fullmatch(kind):
        detail = f"{path} is on a network mount ({kind}), where locks and syncs cannot be trusted"
        return Stage("directory", Verdict.WARNING, detail, "Set state_dir to a local disk.")
    return Stage("directory", Verdict.PASSED, str(path))


def _file_system(path: Path, mounts: Path) -> str:
    lines = mounts.read_text(errors="surrogateescape").splitlines() if mounts.exists() else []
    kinds = {point.replace("\\040", " "): kind for _, point, kind, *_ in map(str.split, lines)}
    return next((kinds[str(folder)] for folder in (path, *path.parents) if str(folder) in kinds), "")
