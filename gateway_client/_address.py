"""Where each message goes: the door's URL, with the message's values in it."""

import re
from collections.abc import Collection

import httpx

from gateway_client._settings import DoorSettings
from gateway_client._transport import Origin
from gateway_client.template import Lookup, Template, TemplateError, filled_path, for_url

_LONGEST_TARGET = 8000
"""The length of request target that HTTP recommends every server to support."""
_MARK = re.compile(r"doorstep-placeholder-(\d+)-")


class Address:
    def __init__(self, settings: DoorSettings, connector: str, groups: Collection[str]) -> None:
        self.flow = Template(settings.flow or "", groups)
        groups = [*groups, "flow"] if settings.flow else groups
        whole = Template(settings.queue_url, groups)
        # Let httpx percent-encode the URL's literal text, while marks stand in for the placeholders.
        marks = (f"doorstep-placeholder-{number}-" for number in range(len(whole.names)))
        url = httpx.URL(whole.fill(lambda _: next(marks)))
        target = url.raw_path.decode()
        if whole.names:
            written = target.replace("{", "%7B").replace("}", "%7D")
            target = _MARK.sub(lambda mark: f"{{{whole.names[int(mark[1])]}}}", written)
        path, mark, query = target.partition("?")
        self.origin = Origin.of(url)
        self.query = Template(mark + query, groups)
        self.varies = self.flow.varies or any(name not in ("flow", "connector") for name in whole.names)
        """Whether two messages can go to different URLs."""
        path_template = Template(path, groups)
        self._segments = path_template.segments()
        self.fixed_target = path_template.literals[0].rpartition("/")[0] + "/"
        """The path and query if the URL is fixed. Otherwise, the start of the path that all messages share.
        """
        if not self.varies:
            self.fixed_target = self._filled(lambda _: connector)

    def target(self, lookup: Lookup) -> str:
        return self._filled(lookup) if self.varies else self.fixed_target

    def with_flow(self, lookup: Lookup) -> Lookup:
        return lambda name: self.flow.fill(lookup) if name == "flow" else lookup(name)

    def _filled(self, lookup: Lookup) -> str:
        lookup = self.with_flow(lookup)
        target = (filled_path(self._segments, lookup, for_url) or "/") + self.query.fill(lookup, for_url)
        if len(target) > _LONGEST_TARGET and self.varies:
            raise TemplateError(f"its values make a URL of over {_LONGEST_TARGET} characters")
        return target
