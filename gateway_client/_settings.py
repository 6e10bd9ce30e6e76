"""The `[door]` table."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from gateway_client._message import HEADER_NAME
from gateway_client._outcomes import Outcome
from gateway_client.config import (
    ConfigPath,
    Period,
    Section,
    SettingError,
    TextList,
    TlsSettings,
    Url,
    check_proxy,
)
from gateway_client.flow import CEILING_KEY, ceiling_in, read_frontmatter

FRAMING_HEADERS = frozenset(
    {"host", "content-length", "transfer-encoding", "connection", "expect", "upgrade", "te", "trailer"}
)
"""Only the HTTP client may set these headers, except that `door.headers` may set Host."""

_BRACES = re.compile(r"\{[^{}]+\}")
_UNQUOTED_LITERAL = re.compile(r'[=!]=\s*("|(true|false|null)\b)')


def _header_name(name: str) -> str:
    if name and (not HEADER_NAME.fullmatch(name) or name.lower() in FRAMING_HEADERS):
        raise SettingError(f"{name!r} cannot be used as a header's name", 'Choose one such as "X-Api-Key".')
    return name


def _header_name_or_host(name: str) -> str:
    return name if name.lower() == "host" else _header_name(name)


def _functions_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _functions_in(child)


def _jmespath(expression: str) -> str:
    import jmespath  # Late: most connectors have no expression.
    from jmespath.functions import Functions

    try:
        unknown = set(_functions_in(jmespath.compile(expression).parsed)) - Functions.FUNCTION_TABLE.keys()
    except (ValueError, RecursionError):
        valid = False
    else:
        if unknown:
            raise SettingError(f"JMESPath has no function {min(unknown)}()", "Correct its name.")
        # JMESPath reads "text", true, false and null as field names, and two missing fields compare equal.
        valid = not _UNQUOTED_LITERAL.search(expression)
    if not valid:
        raise SettingError(
            "is not the JMESPath that you may mean",
            "Put text in single quotes, and numbers, true and false in backticks: "
            "status == 'ok' && errors == `0`.",
        )
    return expression


def _url_path(path: str) -> str:
    if not (path.isascii() and path.isprintable()) or " " in path:
        raise SettingError("is not the path of a URL", "Percent-encode spaces and special characters.")
    return path and f"/{path.lstrip('/')}"


def _fits_header(value: str) -> bool:
    return value.isascii() and value.isprintable()


UrlPath = Annotated[str, AfterValidator(_url_path)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
Expression = Annotated[str, AfterValidator(_jmespath)]
Statuses = list[Annotated[int, Field(ge=200, le=599)]]


class OAuth2Settings(Section):
    token_url: Url
    """Where tokens are issued, by the client credentials grant."""
    client_id: str
    """The client's id."""
    client_secret: SecretStr | None = None
    """The client's secret."""
    client_secret_file: ConfigPath | None = None
    """A file that holds the client's secret."""
    scopes: TextList = Field(default=[])
    """The scopes to ask for."""
    params: dict[str, str] = Field(default={})
    """Further form fields, such as `audience`."""
    client_auth: Literal["basic", "body"] = "basic"
    """Whether the id and secret travel in a Basic header or in the form."""

    @model_validator(mode="after")
    def _check_secret_given(self) -> Self:
        if self.secret("client_secret") is None:
            raise SettingError("is missing", "Set it, or client_secret_file.", key="client_secret")
        return self


class MovedStatuses(Section):
    accepted: Statuses = Field(default=[])
    """Further statuses that count as accepted, such as 409. Never a redirect."""
    stop: Statuses = Field(default=[])
    """Further statuses that stop the connector."""
    refused: Statuses = Field(default=[])
    """Further statuses that blame the message."""
    unavailable: Statuses = Field(default=[])
    """Further statuses that blame the door."""
    too_large: Statuses = Field(default=[])
    """Further statuses that mean "too large"."""

    def by_status(self) -> dict[int, Outcome]:
        return {status: outcome for outcome in Outcome for status in getattr(self, outcome)}

    @model_validator(mode="after")
    def _check_statuses(self) -> Self:
        if any(300 <= status < 400 for status in self.accepted):
            raise SettingError(
                "a redirect never counts as acceptance", "Point the door's URL at its target.", key="accepted"
            )
        if len(self.by_status()) < sum(len(set(getattr(self, outcome))) for outcome in Outcome):
            raise SettingError("a status is listed under two outcomes", "Keep it under one.")
        return self


class DoorSettings(Section):
    url: Url | None = None
    """The platform's base URL. Give this and `flow`, or `endpoint`."""
    flow: str | None = None
    """The flow that gets the messages. A template."""
    endpoint: Url | None = Field(default=None, repr=False)
    """A full URL to post to, in place of `url` and `flow`. It gets no journal. A template, as in
    `https://erp.example/files/{name}`."""
    method: Literal["POST", "PUT", "PATCH"] = "POST"
    """The method of each message's request."""
    multipart: str | None = Field(default=None, min_length=1)
    """Sends the body as a file in a form (multipart/form-data), under this field's name."""
    form: dict[str, str] = Field(default={})
    """Further fields of that form. The values are templates."""
    compress: Literal["gzip"] | None = None
    """Compresses each request's body, and says so in Content-Encoding."""
    accept_if: Expression | None = None
    """A JMESPath expression on a 2xx reply, such as `success`. If it is false, or the reply is not JSON, the
    message counts as refused."""
    receipt: Expression | None = None
    """A JMESPath expression, such as `data.id`. What it finds in the reply is kept for `doorstep trace`."""
    flow_file: ConfigPath | None = None
    """The flow's Markdown file, whose frontmatter gives the ceiling. Where the flow differs between
    messages, write it as `flows/{flow}.md`."""
    ceiling_key: str = CEILING_KEY
    """The ceiling's key in that frontmatter."""

    token: SecretStr | None = None
    """A bearer token or API key."""
    token_file: ConfigPath | None = None
    """A file that holds the token. It is read again when the door refuses the token."""
    token_header: HeaderName = Field(default="Authorization", min_length=1)
    """The header that carries the token."""
    token_prefix: str = "Bearer"
    """The word before the token; `""` for a bare API key."""
    username: str | None = None
    """The name for Basic authentication."""
    password: SecretStr | None = None
    """The password for Basic authentication."""
    password_file: ConfigPath | None = None
    """A file that holds the password. It is read again when the door refuses the password."""
    oauth2: OAuth2Settings | None = None
    """OAuth2 client credentials, in place of a token or password."""
    tls: TlsSettings = Field(default_factory=TlsSettings)

    queue_path: UrlPath = "/queues/{flow}"
    """Where messages are posted, below `url`. A template."""
    journal_path: UrlPath = "/journal"
    """Where events are posted, below `url`; `""` turns the journal off."""
    probe: bool = True
    """Whether a HEAD request tests the credential before anything is taken from the source. An `endpoint`
    gets one only from `doorstep check`."""
    headers: dict[Annotated[str, AfterValidator(_header_name_or_host)], SecretStr] = Field(default={})
    """Further headers, such as `Host`. The values are templates, as in `{header.customer}`."""
    identity_header: HeaderName = "Idempotency-Key"
    """Carries the identity. `""` omits it, as for the four below."""
    correlation_header: HeaderName = "X-Correlation-Id"
    """Carries the correlation."""
    trace_header: HeaderName = "traceparent"
    """Carries the correlation as a W3C trace id."""
    connector_header: HeaderName = "X-Connector"
    """Carries the connector's name."""
    filename_header: HeaderName = "Content-Disposition"
    """Carries a file's name."""
    outcomes: MovedStatuses = Field(default_factory=MovedStatuses)

    timeout: Period = 30
    """The deadline for a request. A large body gets one second more for each 256 KiB."""
    proxy: SecretStr | None = None
    """The URL of an HTTP proxy. Proxy variables in the environment are ignored."""
    proxy_file: ConfigPath | None = None
    """A file that holds the proxy's URL."""
    transport: Literal["native", "httpx"] = "native"
    """What carries messages: Doorstep's own fast client, or httpx. Through a proxy it is always httpx."""

    @property
    def queue_url(self) -> str:
        """The URL for messages, as a template. `{flow}` stays in it if the flow is a template itself."""
        return self.endpoint or self._below_url(self.queue_path)

    @property
    def journal_url(self) -> str | None:
        return self._below_url(self.journal_path) if self.url and self.journal_path else None

    def templates(self) -> dict[str, str]:
        """Each setting that may have placeholders, by its key."""
        texts = {"endpoint": self.endpoint, "flow": self.flow, "queue_path": self.url and self.queue_path}
        texts["flow_file"] = str(self.flow_file or "")
        texts = {key: (text or "").replace("{flow}", "") if self.url else text for key, text in texts.items()}
        texts |= {f"headers.{name}": value.get_secret_value() for name, value in self.headers.items()}
        texts |= {f"form.{name}": value for name, value in self.form.items()}
        return {key: text for key, text in texts.items() if text and "{" in text}

    def expression(self, key: Literal["accept_if", "receipt"]) -> Any:
        if not (text := getattr(self, key)):
            return None
        import jmespath

        return jmespath.compile(text)

    def fixed_secrets(self) -> set[str]:
        """Configured values to mask in a reply, beside the credential. Masking short ones would garble it."""
        query = urlsplit(self.queue_url).query
        values = {value.get_secret_value() for name, value in self.headers.items() if name.lower() != "host"}
        values.update(query.split("&"), (value for _, value in parse_qsl(query)))
        values.update(self.form.values())
        for template in [value for value in values if _BRACES.search(value)]:
            values.remove(template)
            if template not in query.split("&"):  # A parameter's name is no secret.
                values.update(text.strip() for text in _BRACES.split(template) if '"' not in text)
        values |= {value.rpartition(" ")[2] for value in values}  # The key in "Token KEY".
        if (proxy := urlsplit(self.secret("proxy") or "")).password:
            login = unquote(f"{proxy.username}:{proxy.password}")
            values |= {unquote(proxy.password), b64encode(login.encode()).decode()}
        return {value for value in values if len(value) >= 8}

    def _below_url(self, path: str) -> str:
        flow = "{flow}" if _BRACES.search(self.flow or "") else quote(self.flow or "", safe="")
        return (self.url or "").rstrip("/") + path.replace("{flow}", flow)

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if self.endpoint and (self.url or self.flow):
            raise SettingError("stands in place of url and flow", "Remove it, or them.", key="endpoint")
        if not (self.endpoint or self.url):
            raise SettingError("is missing", "Set url and flow, or endpoint alone.", key="url")
        if self.url and not (self.flow or "").strip(". "):
            raise SettingError("is missing", "Name the flow, or use endpoint in place of url.", key="flow")
        if self.url and ("?" in self.url or "#" in self.url):
            raise SettingError("cannot have a query", "Put that in queue_path, or use endpoint.", key="url")
        if self.url and _BRACES.search(self.url):
            raise SettingError("cannot have a placeholder", "Put that in flow or queue_path.", key="url")
        if _BRACES.search(self.journal_url or ""):
            raise SettingError("cannot differ between messages", "Write a fixed path.", key="journal_path")
        check_proxy(self)
        return self

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        given = {name.lower(): value.get_secret_value() for name, value in self.headers.items()}
        if len(given) < len(self.headers):
            raise SettingError("has one name in two spellings", "Keep one.", key="headers")
        if "host" in given and ("{" in given["host"] or not given["host"].strip()):
            raise SettingError("Host cannot be empty, or have a placeholder", "Write a name.", key="headers")
        if self.form and not self.multipart:
            raise SettingError("is missing", 'A form needs a field for the body: "file".', key="multipart")
        if self.multipart in self.form:
            raise SettingError(f"has {self.multipart!r}, the body's own field", "Remove that.", key="form")
        if self.multipart and "content-type" in given:
            raise SettingError(
                "Content-Type cannot be set for a form", "Set source.content_type instead.", key="headers"
            )
        return self

    @model_validator(mode="after")
    def _check_credential(self) -> Self:
        token, password = self.secret("token"), self.secret("password")
        if (self.username is None) != (password is None):
            missing = "password" if password is None else "username"
            raise SettingError("is missing", "Basic needs both a username and a password.", key=missing)
        if sum(given is not None for given in (token, password, self.oauth2)) > 1:
            raise SettingError("has several credentials", "Keep one of token, username and [door.oauth2].")
        if token and (not _fits_header(token) or (self.token_prefix and " " in token)):
            raise SettingError(
                "the token has a space or a character outside ASCII",
                'Give the token alone, with no "Bearer", label or comment.',
                key=self.secret_setting("token"),
            )
        texts = {f"headers.{name}": value.get_secret_value() for name, value in self.headers.items()}
        for key, text in {**texts, "token_prefix": self.token_prefix}.items():
            if not _fits_header(text) or key == "headers.":
                raise SettingError("cannot travel in a header", "Use one line of plain ASCII.", key=key)
        return self

    @model_validator(mode="after")
    def _check_flow_file(self) -> Self:
        path = self.flow_file
        try:
            # The file itself may come later: a connector can start before its flow exists.
            if path and not _BRACES.search(str(path)) and (path.exists() or not path.parent.is_dir()):
                ceiling_in(read_frontmatter(path), path, self.ceiling_key)
        except SettingError as error:
            raise SettingError(error.cause, error.remedy, key="flow_file") from None
        except OSError as error:
            raise SettingError(str(error), "Let this user read the file.", key="flow_file") from None
        return self
