"""A file that does not fit in the daemon's memory."""

import os
import re
import resource
from pathlib import Path

MIB = 1024 * 1024


def test_a_file_too_large_for_the_memory_limit_is_reported_and_goes_once_that_is_raised(
    make_daemon, inbox, door
):
    daemon = make_daemon(source=inbox.source(after="delete"), door=door.settings()).start()
    inbox.put("first", bytes(2 * MIB))  # which starts the threads that reading and posting need
    inbox.wait_for_names()
    pid = daemon.process.pid
    in_use = int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    unlimited = resource.prlimit(pid, resource.RLIMIT_AS)
    resource.prlimit(pid, resource.RLIMIT_AS, (in_use + 32 * MIB, unlimited[1]))

    draft = inbox.put(".big", b"")
    os.truncate(draft, 100 * MIB)
    draft.rename(inbox.path / "big")
    daemon.wait_for("passed_over", file="big")
    status = daemon.command("status")
    assert status.returncode == 1
    assert "big: cannot be read (out of memory; raise" in status.stdout

    resource.prlimit(pid, resource.RLIMIT_AS, unlimited)
    inbox.wait_for_names()
    assert [len(body) for body in door.bodies] == [2 * MIB, 100 * MIB]
