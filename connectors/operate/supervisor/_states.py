"""The supervisor's care of state directories: one for each connector, and none abandoned with messages."""

from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from connectors.runtime.database import state_errors
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.service import given_state_directory
from connectors.runtime.settings import SHARED_STATE_MARK
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import Kind, Store


def share_state_directory() -> None:
    """Marks `$STATE_DIRECTORY` as shared, so that a container's one volume has a subfolder for each
    connector.
    """
    if not (shared := given_state_directory()):
        return
    if StateDirectory(Path(shared)).parked.exists():
        raise ExitError(
            ExitCode.CONFIG,
            f"{shared} holds the state of a single connector. Move its files into a folder there that has "
            "that connector's name, and start again.",
        )
    with state_errors(Path(shared)):
        Path(shared, SHARED_STATE_MARK).touch()


def left_behind(in_use: Collection[Path], former: Collection[Path]) -> Iterator[str]:
    """A warning for each unused state directory that holds messages: a former one, or one beside those in
    use.
    """
    candidates = set(former)
    for parent in {state.parent for state in in_use}:
        with suppress(OSError):
            candidates.update(parent.iterdir())
    for path in sorted(candidates.difference(in_use)):
        with suppress(OSError, ExitError):
            state = StateDirectory(path)
            if state.parked.exists() and not state.holder() and (count := _messages_in(state)):
                yield (
                    f"{path} holds {count} undelivered message(s), and no connector here uses it. If its "
                    "config was renamed, set name or state_dir in that config to what it was."
                )


def _messages_in(state: StateDirectory) -> int:
    count = 0
    for file in (state.parked, *map(state.buffer, state.sinks_with_buffers())):
        with closing(Store(file, read_only=True)) as store:
            count += store.count(Kind.PARKED) + store.count(Kind.COPY)
    return count
