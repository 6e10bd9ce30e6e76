"""Splits a file in a process of its own, so that a broken guard fails one test and spares the machine."""

import json
import resource
import subprocess
import sys
from pathlib import Path

from connectors.parts import PartsError, PartsSettings, parts_of

_MORE_MEMORY = 128 * 1024 * 1024
_CPU_SECONDS = 30


def capped(file, batch=1, **settings):
    """The start of each of the first parts, how many records came, and the error's text, if any."""
    command = [sys.executable, __file__, str(file), str(batch), json.dumps(settings)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=file.parent)
    assert done.returncode == 0, done.stderr
    return tuple(json.loads(done.stdout))


def _main(file, batch, settings):
    memory = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + _MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    starts, records, message = [], 0, None
    with file.open("rb") as stream:
        try:
            for part in parts_of(stream, file.name, None, settings, batch=batch, ceiling=None):
                starts = [*starts, part.body[:100].decode()][:5]
                records += part.count
        except PartsError as error:
            message = str(error)
    print(json.dumps([starts, records, message]))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]), PartsSettings.model_validate_json(sys.argv[3]))
