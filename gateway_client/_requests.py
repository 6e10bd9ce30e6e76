"""From a message to its request: the URL, the headers, the form and the compression."""

import gzip
import hashlib
from collections.abc import Collection
from typing import TypeVar

import httpx

from gateway_client._address import Address
from gateway_client._message import (
    HEADER_NAME,
    Message,
    content_disposition,
    header_value,
    new_correlation,
    raw_bytes,
    valid_content_type,
    wire_identity,
)
from gateway_client._settings import FRAMING_HEADERS, DoorSettings
from gateway_client._transport import Request
from gateway_client.template import Lookup, Template, Values, for_header

T = TypeVar("T")

JSON_REPLY_LIMIT = 1024 * 1024


class Requests:
    """Builds requests, complete but for the credential. Header names keep their configured case."""

    def __init__(
        self, settings: DoorSettings, connector: str, groups: Collection[str], credential_header: str
    ) -> None:
        self.address = Address(settings, connector, groups)
        self.reshapes_body = bool(settings.multipart or settings.compress)
        self._settings = settings
        self._connector = connector
        self._form = {name: Template(text, groups) for name, text in settings.form.items()}
        self._reply_limit = JSON_REPLY_LIMIT if settings.accept_if or settings.receipt else None
        given = {n: Template(text.get_secret_value().strip(), groups) for n, text in settings.headers.items()}
        own = {
            "Host": self.address.origin.authority,
            "User-Agent": "doorstep",
            settings.connector_header: header_value(connector),
        }
        if self._reply_limit:
            own["Accept-Encoding"] = "identity"
        fixed = {
            n: text.fill_text(lambda _: connector, for_header) for n, text in given.items() if not text.varies
        }
        self._varying = _without({n: text for n, text in given.items() if text.varies}, [credential_header])
        self._fixed = _without(_without(own, given) | fixed, [credential_header])
        each_time = [settings.identity_header, settings.correlation_header, settings.trace_header]
        each_time += ["Content-Encoding"] if settings.compress else []
        self._for_messages = _without(self._fixed, each_time)
        ours = [
            *self._fixed,
            *self._varying,
            *each_time,
            "authorization",
            settings.token_header,
            "content-type",
        ]
        self._reserved = FRAMING_HEADERS | {name.lower() for name in ours}
        self._types_each = "content-type" not in map(str.lower, given)
        self._names_files = settings.filename_header.lower() not in map(str.lower, ["", *given])

    def for_message(self, message: Message, correlation: str) -> Request:
        """Raises `TemplateError`."""
        settings, lookup = self._settings, Values(message, correlation, self._connector).of
        target, body = self.address.target(lookup), message.body
        headers = self._for_messages.copy()
        content_type = valid_content_type(message.content_type)
        if settings.multipart:
            content_type, body = self._as_form(message, correlation, content_type, lookup)
        if self._types_each:
            headers["Content-Type"] = content_type
        if settings.compress:
            headers["Content-Encoding"], body = "gzip", gzip.compress(body, compresslevel=6, mtime=0)
        headers[settings.identity_header] = wire_identity(message.identity)
        correlation = headers[settings.correlation_header] = header_value(correlation)
        headers[settings.trace_header] = f"00-{correlation}-{new_correlation()[:16]}-01"
        if message.filename is not None and self._names_files:
            name = settings.filename_header
            encode = content_disposition if name.lower() == "content-disposition" else header_value
            headers[name] = encode(message.filename)
        headers.pop("", None)  # Headers that the settings turned off.
        if self._varying:
            headers = _without(headers, self._varying) | self.varying_headers(lookup)
        if message.headers:
            taken = self._reserved.union(map(str.lower, headers))
            for name, value in message.headers.items():
                if HEADER_NAME.fullmatch(name) and name.lower() not in taken:
                    headers[name] = header_value(value)
        return Request(settings.method, self.address.origin, target, headers, body, self._reply_limit)

    def varying_headers(self, lookup: Lookup) -> dict[str, str]:
        return {name: text.fill_text(lookup, for_header).strip() for name, text in self._varying.items()}

    def form_fields(self, lookup: Lookup, *, varying: bool = False) -> dict[str, str]:
        return {
            name: text.fill_text(lookup) for name, text in self._form.items() if text.varies or not varying
        }

    def probe(self) -> Request:
        return Request("HEAD", self.address.origin, self.address.fixed_target, dict(self._fixed))

    def for_events(self, url: str, lines: bytes) -> Request:
        headers = _without(self._fixed, ["content-type", "content-encoding"])
        return Request.to("POST", url, headers | {"Content-Type": "application/x-ndjson"}, lines)

    def _as_form(self, message: Message, correlation: str, kind: str, lookup: Lookup) -> tuple[str, bytes]:
        fields = {name: raw_bytes(value) for name, value in self.form_fields(lookup).items()}
        # Keep the boundary the same across attempts, unless the content contains it and could forge a field.
        boundary = hashlib.sha256(raw_bytes(correlation)).hexdigest()[:32]
        while any(boundary.encode() in part for part in (message.body, *fields.values())):
            boundary = new_correlation()
        # Without a file name, many servers would read the body as text.
        filename = raw_bytes(message.filename or wire_identity(message.identity) or "-").decode(
            errors="replace"
        )
        content_type = f"multipart/form-data; boundary={boundary}"
        files = {self._settings.multipart or "": (filename, message.body, kind)}
        encoded = httpx.Request("POST", "/", headers={"Content-Type": content_type}, data=fields, files=files)
        return content_type, encoded.read()


def _without(headers: dict[str, T], names: Collection[str]) -> dict[str, T]:
    unwanted = {"", *map(str.lower, names)}
    return {name: value for name, value in headers.items() if name.lower() not in unwanted}
