"""From a reply to an `Answer`."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from http.client import responses
from typing import Any

from gateway_client._outcomes import Answer, Outcome, outcome_of, retry_after
from gateway_client._requests import JSON_REPLY_LIMIT
from gateway_client._settings import DoorSettings
from gateway_client._text import public_url
from gateway_client._transport import PROXY_LOGIN_REMEDY, Reply

_ABOUT_TLS = re.compile(
    rb"plain HTTP request was sent to HTTPS port|speaking plain HTTP to an SSL-enabled"
    rb"|Client sent an HTTP request to an HTTPS server|No required SSL certificate|The SSL certificate error"
)
"""nginx, Apache and Go report these TLS mistakes with a 400, but the message is not at fault."""
_NOT_PASSED_ON = re.compile(rb'"outcome"\s*:\s*"(filtered|duplicate)"')
"""The platform's door accepted the message, but its flow filtered it out or found it a duplicate."""
_REMEDIES = {
    405: "Check door.method, and the URL.",
    407: PROXY_LOGIN_REMEDY,
    415: "Set source.content_type to what the door wants; or door.multipart, if that is a form.",
}
_FALSE: tuple[object, ...] = (None, False, "", [], {}, "false", "0", "no")


class Replies:
    """Classifies replies. `quote` shortens a text, and masks the secrets in it."""

    def __init__(self, settings: DoorSettings, quote: Callable[[str], str]) -> None:
        self._quote = quote
        self._moved = settings.outcomes.by_status()
        self._accept_if = settings.expression("accept_if")
        self._receipt = settings.expression("receipt")

    def answer(self, reply: Reply) -> Answer:
        """Classifies a reply by its status, without `accept_if` or `receipt`."""
        status = reply.status
        outcome = self._moved.get(status) or outcome_of(status)
        if outcome is Outcome.ACCEPTED:
            return _accepted(status)
        remedy = _REMEDIES.get(status, "")
        if status == 400 and (words := _ABOUT_TLS.search(reply.body)):
            remedy = "Use an https URL, and check door.tls.cert_file if the door wants a certificate."
            return Answer(Outcome.UNAVAILABLE, status, words[0].decode(), remedy=remedy)
        ambiguous = status == 500 and 500 not in self._moved
        wait = retry_after(reply.header(b"retry-after"))
        return Answer(outcome, status, self._words(reply), wait, ambiguous, remedy)

    def answer_to_probe(self, reply: Reply) -> Answer:
        return replace(self.answer(reply), is_page=200 <= reply.status < 300 and _is_page(reply))

    def answer_to_message(self, reply: Reply) -> Answer:
        answer = self.answer(reply)
        if answer.outcome is not Outcome.ACCEPTED:
            return answer
        if reply.body and (said := _NOT_PASSED_ON.search(reply.body)):
            answer = replace(answer, detail=said[1].decode())
        if self._accept_if and 200 <= reply.status < 300:
            if objection := self._objection(reply):
                return objection
        elif reply.body and _is_page(reply):
            answer = replace(answer, is_page=True)
        return replace(answer, receipt=self._receipt_in(reply)) if self._receipt else answer

    def _objection(self, reply: Reply) -> Answer | None:
        if not reply.complete and len(reply.body) < JSON_REPLY_LIMIT:
            return Answer(
                Outcome.UNAVAILABLE, reply.status, "the reply broke off, so accept_if cannot judge it"
            )
        try:
            if not reply.complete:
                cause = "the reply is over 1 MiB, which accept_if does not read"
            elif _means_no(_search(self._accept_if, reply)):
                cause = "accept_if is false"
            else:
                return None
        except UnicodeDecodeError:
            cause = "accept_if needs JSON in UTF-8, uncompressed"
        except json.JSONDecodeError:
            cause = "accept_if needs JSON"
        except (ValueError, TypeError, RecursionError):
            cause = "accept_if does not fit the reply"
        return Answer(Outcome.REFUSED, reply.status, f"{cause}: {self._quote(_text(reply)) or 'no body'}")

    def _receipt_in(self, reply: Reply) -> str | None:
        try:
            found = _search(self._receipt, reply)
        except (ValueError, TypeError, RecursionError):
            return None
        return None if found is None else self._quote(found if isinstance(found, str) else json.dumps(found))

    def _words(self, reply: Reply) -> str:
        if 300 <= reply.status < 400:
            target = self._quote(public_url(reply.header(b"location") or "an unreadable address"))
            return f"redirects to {target}, which is never followed; correct the door's URL"
        return self._quote(_text(reply)) or responses.get(reply.status, "")


@cache
def _accepted(status: int) -> Answer:
    return Answer(Outcome.ACCEPTED, status)


def _search(expression: Any, reply: Reply) -> object:
    return expression.search(json.loads(reply.body))


def _means_no(result: object) -> bool:
    """Stricter than JMESPath, which takes 0, "false" and [true, false] for true: no door means that."""
    if isinstance(result, list) and any(part is False for part in result):
        return True
    return (result.lower() if isinstance(result, str) else result) in _FALSE


def _text(reply: Reply) -> str:
    return reply.body.decode(errors="replace")


def _is_page(reply: Reply) -> bool:
    """Many frameworks label a bare "OK" as HTML, so a body must also begin like a page."""
    labelled = "html" in (reply.header(b"content-type") or "").lower()
    start = reply.body[:200].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    return start.startswith((b"<!doctype html", b"<html")) or (labelled and start[:1] in (b"", b"<"))
