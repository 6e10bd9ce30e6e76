"""`doorstep check`: probes the state, the source and the sink. It consumes and posts nothing."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from connectors.contract import Stage, Verdict
from connectors.operate.inspection import inspect
from connectors.runtime.errors import ExitCode
from connectors.runtime.settings import Settings

_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|ceph|afs|lustre|glusterfs|fuse\.(sshfs|s3fs|rclone|glusterfs|gcsfuse)"
)


async def check(settings: Settings) -> dict[str, list[Stage]]:
    async with inspect(settings) as (connector, sink):
        return {
            "state": [state_stage(settings.state_path)],
            "source": await connector.check_connection(),
            "door": await sink.check_connection(),
        }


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
