"""Hands a notice to Apprise. A URL holds a secret, so a recipient is named by its line and its service."""

import re
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from connectors.runtime.notices.notice import Notice
from gateway_client.config import SettingError, read_text

DEADLINE = 20.0
MOST_URLS = 32
_COMMENT = re.compile(r"(^|\s+)#.*")
_NO_CHAT = ("mailto", "json", "xml", "form")
_NO_MENTIONS = str.maketrans("<>@", "\u2039\u203a\uff20")
"""Chat services find links and mentions even in plain text, so swap these characters for similar ones."""


class Recipient(NamedTuple):
    label: str
    service: Any


def recipients_in(file: Path, *, skip_wrong: bool = False) -> list[Recipient]:
    """Parses the file of URLs. Raises `SettingError`, but with `skip_wrong` not for a bad line."""
    try:
        lines = [*enumerate(map(str.strip, read_text(file).splitlines()), 1)]
    except SettingError as error:
        raise SettingError(error.cause, error.remedy, key="urls_file") from None
    recipients = []
    for number, line in lines:
        if not (url := _COMMENT.sub("", line)):
            continue
        is_one_url = url.isprintable() and len(url.split()) == 1
        if not (service := is_one_url and Apprise.instantiate(url, AppriseAsset(app_id="Doorstep"))):
            if skip_wrong:
                continue
            remedy = (
                "Write one URL a line, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS or jsons://HOST/PATH."
            )
            raise SettingError(
                f"line {number} of {file} is no URL that Apprise knows", remedy, key="urls_file"
            )
        recipients.append(Recipient(f"line {number} ({service.service_name})", service))
    if not 0 < len(recipients) <= MOST_URLS:
        cause = f"{file} has {len(recipients) or 'no'} URLs"
        raise SettingError(cause, f"Put from 1 to {MOST_URLS} in it, one a line.", key="urls_file")
    return recipients


def send(recipient: Recipient, notice: Notice) -> Future[bool]:
    """Sends in a thread of its own, so that neither deliveries nor the process's exit wait for it."""
    sent: Future[bool] = Future()

    def work() -> None:
        try:
            sent.set_result(_notify(recipient.service, notice))
        except Exception:
            sent.set_result(False)

    threading.Thread(target=work, daemon=True).start()
    return sent


def _notify(service: Any, notice: Notice) -> bool:
    """Hands over plain text, so that Apprise escapes it for services that take HTML or Markdown."""
    quote = str if service.protocol in _NO_CHAT else lambda text: text.translate(_NO_MENTIONS)
    kind = NotifyType.WARNING if notice.troubles else NotifyType.SUCCESS
    return bool(Apprise(service).notify(notice.body(quote), notice.title(quote), kind, NotifyFormat.TEXT))
