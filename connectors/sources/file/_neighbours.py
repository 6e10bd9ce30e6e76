"""Finds other daemons that read the same directory. Each posts its `Reach` there, and reads the others'."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, suppress

from connectors.contract import Context, Stage, Verdict
from connectors.folders._reach import Reach
from connectors.sources.file._notices import NoticeBoard
from connectors.sources.file._settings import FileSettings


class Neighbours:
    def __init__(self, settings: FileSettings, context: Context) -> None:
        self._folder = settings.path
        self._reach = Reach.of(settings)
        self._state = str(context.scratch.parent)
        self._group = context.share.group
        self._warning: str | None = None
        self._board: NoticeBoard | None = None

    def join(self) -> None:
        """Raises `SettingError` on a clash. A later call acts only if the directory has been replaced."""
        if self._board and self._board.is_on(self._folder):
            return
        self.leave()
        self._board = NoticeBoard(self._folder)
        try:
            self._board.pin(
                json.dumps({"state": self._state, "group": self._group, **self._reach._asdict()}).encode()
            )
            others = list(_running(self._board, self._group))
        except OSError as error:
            self._warning = (
                f"Cannot tell whether another daemon reads {self._folder} ({error.strerror}). Run "
                "`doorstep check` on all configs together."
            )
            return
        for state, reach in others:
            if clash := self._reach.clash(reach, _daemon(state)):
                self.leave()
                raise clash

    def take_warning(self) -> str | None:
        """Returns the pending warning once. `join` cannot log it, since it runs on a worker thread."""
        warning, self._warning = self._warning, None
        return warning

    def leave(self) -> None:
        if self._board:
            self._board.close()
            self._board = None

    def stages(self) -> Iterator[Stage]:
        """Reports clashes for `doorstep check`, without posting a notice."""
        with suppress(OSError), closing(NoticeBoard(self._folder)) as board:
            for state, reach in _running(board, self._group):
                if os.path.realpath(state) == os.path.realpath(self._state):
                    continue
                # An identical reach may be this config's own daemon, whose state directory systemd has set.
                alike = reach == self._reach
                whose = _daemon(state) + " (unless that is this config's own)" * alike
                if clash := self._reach.clash(reach, whose):
                    verdict = Verdict.WARNING if alike else Verdict.FAILED
                    yield Stage("distinct", verdict, f"{self._folder} {clash.cause}", clash.remedy)


def _running(board: NoticeBoard, group: str) -> Iterator[tuple[str, Reach]]:
    """The other daemons' state directories and reaches. Not replicas in `group`, which share the files."""
    for text in board.others():
        with suppress(ValueError, KeyError, TypeError):
            notice = json.loads(text)
            if not group or notice.get("group") != group:
                yield notice["state"], Reach(*(notice[key] for key in Reach._fields))


def _daemon(state: str) -> str:
    return f"the running daemon whose state is in {state}"
