"""URLs in a config."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from gateway_client.config._errors import SettingError
from gateway_client.config._fields import Section

_HOST = re.compile(rb"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9A-Fa-f.]*:[0-9A-Fa-f:.]+")


def _http_url(text: str) -> str:
    import httpx  # Late: most commands read no URL.

    text = text.strip()
    if not text.lower().startswith(("http://", "https://")):
        raise SettingError("has no http or https scheme", 'Write it as "https://host:port".')
    if re.match(r"[^/]*//[^/?#]*\{", text):
        raise SettingError("has a placeholder in its host", "Use placeholders only after the host and port.")
    try:
        parts = urlsplit(text)
        valid = parts.hostname and parts.port != 0 and _HOST.fullmatch(httpx.URL(text).raw_host)
    except (ValueError, httpx.InvalidURL):
        valid = False
    # URL parsers silently drop or replace these characters, each in its own way.
    if not valid or not text.isprintable() or " " in text or "\\" in text:
        raise SettingError("is not a valid URL", 'Check its host and port: "https://host:port".')
    return text


def _without_login(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise SettingError("holds a login", "Move that to the settings for a credential.")
    return url


Url = Annotated[str, AfterValidator(_http_url), AfterValidator(_without_login)]


def check_proxy(section: Section) -> None:
    """Validates the proxy's URL, which is kept as a secret since it may contain a login."""
    if proxy := section.secret("proxy"):
        try:
            _http_url(proxy)
        except SettingError as error:
            raise SettingError(error.cause, error.remedy, key=section.secret_setting("proxy")) from None
