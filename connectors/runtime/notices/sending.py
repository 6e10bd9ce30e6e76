"""Hands a notice to Apprise."""

import threading
from concurrent.futures import Future
from typing import Any

from apprise import Apprise, NotifyFormat, NotifyType

from connectors.runtime.notices.notice import Notice
from connectors.runtime.settings.recipients import Recipient

DEADLINE = 20.0
_NO_CHAT = ("mailto", "json", "xml", "form")
_NO_MENTIONS = str.maketrans("<>@", "\u2039\u203a\uff20")
"""Chat services find links and mentions even in plain text, so swap these characters for similar ones."""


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
