"""A real IMAP server, with one account."""

import grp
import imaplib
import os
import pwd
import shutil
import tempfile
from pathlib import Path
from typing import Any

from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

USERNAME, PASSWORD = "orders", "hush-of-the-mailbox"
_PROGRAM = Path("/usr/sbin/dovecot")
# It refuses to keep mail as root.
_OWNER = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
_CONFIG = """
protocols = imap
listen = {host}
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/log
mail_location = maildir:{home}/mail
mail_fsync = never
ssl = no
auth_failure_delay = 0
first_valid_uid = 1
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={home}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
}}
"""


class Dovecot(Service):
    """Debian 12's, without TLS. It has the methods of an `Upstream`."""

    is_installed = _PROGRAM.exists() and Path("/usr/lib/dovecot/imap").exists()

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "dovecot")
        self.port = self._ports.reserve()
        # Not in `folder`, which the server's user may be unable to reach.
        self._home = Path(tempfile.mkdtemp(prefix="doorstep-dovecot-"))
        os.chown(self._home, _OWNER.pw_uid, _OWNER.pw_gid)

    def settings(self) -> dict[str, Any]:
        return {"host": HOST, "port": self.port, "username": USERNAME, "password": PASSWORD}

    def add(self, text: str) -> str:
        with self._login() as imap:
            imap.append("INBOX", "", "", f"Subject: An order\r\n\r\n{text}\r\n".encode())
        return text

    def count_unread(self) -> int:
        with self._login() as imap:
            imap.select(readonly=True)
            return len(imap.search(None, "UNSEEN")[1][0].split())

    def fail(self) -> None:
        self.kill()

    def mend(self) -> None:
        self.start()

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "Dovecot to listen")

    def close(self) -> None:
        super().close()
        shutil.rmtree(self._home, ignore_errors=True)

    def _login(self) -> imaplib.IMAP4:
        imap = imaplib.IMAP4(HOST, self.port, timeout=TIMEOUT)
        imap.login(USERNAME, PASSWORD)
        return imap

    def _launch(self) -> Process:
        user, group = _OWNER.pw_name, grp.getgrgid(_OWNER.pw_gid).gr_name
        text = _CONFIG.format(
            host=HOST, port=self.port, home=self._home, user=user, group=group, password=PASSWORD
        )
        (config := self._home / "dovecot.conf").write_text(text)
        shutil.rmtree(self._home / "run", ignore_errors=True)
        return Process([_PROGRAM, "-F", "-c", config], log_file=self.log_file, env={})
