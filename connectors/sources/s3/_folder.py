"""The keys below a prefix, as a folder. An object's ETag names its version."""

import posixpath
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from connectors.contract import ChangedError, FileInfo, Folder, Found, Removal, Subfolder
from connectors.folders import probe_name
from connectors.sources.s3._bucket import Bucket, encoded
from connectors.sources.s3._settings import S3Settings
from gateway_client._transport import Reply

_CHUNK = 2 * 1024 * 1024
_LARGEST_PAGE = 16 * 1024 * 1024
_IMPOSSIBLE_TAG = "0" * 32


class S3Folder(Folder):
    copies_by_itself = True

    def __init__(self, settings: S3Settings) -> None:
        self._settings = settings
        self._probe_name = probe_name()
        """Reused for each probe, so that a probe removes what an interrupted one left behind."""
        self._bucket = Bucket(settings)
        self._is_conditional = True
        self.proof = "certificate" if self._bucket.is_secure else ""

    async def connect(self) -> None:
        with suppress(PermissionError):  # A 403 means that the key itself was accepted.
            await self._page(self._settings.path_of(""), {"max-keys": "1"})

    async def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        more: dict[str, str] = {}
        while True:
            page, token = await self._page(path, more)
            yield page
            if not token:
                return
            if token == more.get("continuation-token"):
                raise ConnectionError("its listing goes round in circles")
            more = {"continuation-token": token}

    async def look(self, path: str) -> Found:
        reply = await self._bucket.send("HEAD", path)
        modified = parsedate_to_datetime(reply.header(b"last-modified") or "")
        return _info(modified, reply.header(b"content-length") or "", _tag_in(reply))

    async def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        """Reads a large object in ranges, each on condition that its ETag is unchanged."""
        for start in range(0, max(info.size, 1), _CHUNK):
            ranged = {"range": f"bytes={start}-{start + _CHUNK - 1}"} if info.size > _CHUNK else {}
            reply = await self._bucket.send("GET", path, _if_match(info.tag) | ranged, limit=info.size)
            if info.tag and _tag_in(reply) not in (info.tag, ""):
                raise ChangedError
            yield reply.body
            if reply.status != 206:
                return

    async def removal(self, path: str) -> Removal:
        """Some stores ignore `If-Match` on a DELETE. The only way to tell is to try it on a probe object."""
        if self._settings.endpoint:
            await self.connect()  # First, since the probe would mistake a wrong key for a missing permission.
            self._is_conditional = await self._honours_conditions(posixpath.join(path, self._probe_name))
        return Removal.CONDITIONAL if self._is_conditional else Removal.NEITHER

    async def remove(self, path: str, tag: str = "") -> None:
        await self._bucket.send("DELETE", path, _if_match(tag) if self._is_conditional else {})

    async def write(self, path: str, body: bytes) -> None:
        await self._bucket.send("PUT", path, body=body)

    async def copy(self, path: str, info: FileInfo, body: bytes, new_path: str) -> None:
        source = {"x-amz-copy-source": encoded(f"/{self._settings.bucket}{path}")}
        reply = await self._bucket.send(
            "PUT", new_path, source | _if_match(info.tag, "x-amz-copy-source-if-match")
        )
        if b"<Error>" in reply.body:  # A copy that fails late still has the status 200.
            raise ConnectionError(f"the store could not copy {path}")

    async def aclose(self) -> None:
        await self._bucket.aclose()

    async def _honours_conditions(self, probe: str) -> bool:
        try:
            await self.write(probe, b"")
        except PermissionError:
            return False
        try:
            await self._bucket.send("DELETE", probe, _if_match(_IMPOSSIBLE_TAG))
        except ChangedError:
            return True
        except ConnectionError:
            raise
        except OSError:
            pass
        finally:
            with suppress(OSError):
                await self._bucket.send("DELETE", probe)
        return False

    async def _page(self, path: str, more: Mapping[str, str]) -> tuple[dict[str, Found | None], str | None]:
        """One page of a listing, and the continuation token for the next."""
        prefix = f"{path.rstrip('/')}/"[1:]
        query = {"list-type": "2", "prefix": prefix, "delimiter": "/", "encoding-type": "url", **more}
        reply = await self._bucket.send("GET", "/", query=query, limit=_LARGEST_PAGE)
        try:
            return _parsed(reply.body, prefix)
        except (ElementTree.ParseError, ValueError) as error:
            raise ConnectionError(f"its answer is no listing of a bucket: {error}") from None


def _parsed(xml: bytes, prefix: str) -> tuple[dict[str, Found | None], str | None]:
    if b"<!DOCTYPE" in xml or not (root := ElementTree.fromstring(xml)).tag.endswith("ListBucketResult"):
        raise ValueError("check source.endpoint")
    space = root.tag.removesuffix("ListBucketResult")
    is_encoded = root.findtext(f"{space}EncodingType") == "url"
    page: dict[str, Found | None] = {}

    def name_in(element: ElementTree.Element, field: str) -> str:
        key = element.findtext(space + field, "")
        key = unquote_plus(key, errors="surrogateescape") if is_encoded else key
        return key[len(prefix) :] if key.startswith(prefix) else f"/{key}"

    for element in root.iterfind(f"{space}Contents"):
        if name := name_in(element, "Key"):  # An object named like the prefix is only a folder marker.
            modified, size, tag = (element.findtext(space + f, "") for f in ("LastModified", "Size", "ETag"))
            page[name] = _info(datetime.fromisoformat(modified), size, tag)
    for element in root.iterfind(f"{space}CommonPrefixes"):
        name = name_in(element, "Prefix").removesuffix("/")
        page[f"{name}/" if name in page else name] = Subfolder()  # There may be both `a` and `a/b`.
    token = root.findtext(f"{space}NextContinuationToken")
    if root.findtext(f"{space}IsTruncated") == "true" and not token:
        raise ValueError("it is cut short, with no token to go on from")
    return page, token if root.findtext(f"{space}IsTruncated") == "true" else None


def _info(modified: datetime, size: str, tag: str) -> FileInfo:
    """Rounds the time down to seconds, since a HEAD gives no more than that."""
    return FileInfo(int(modified.timestamp()) * 10**9, int(size), encoded(tag.strip('"'), safe=""))


def _tag_in(reply: Reply) -> str:
    return encoded((reply.header(b"etag") or "").removeprefix("W/").strip('"'), safe="")


def _if_match(tag: str, header: str = "if-match") -> dict[str, str]:
    return {header: f'"{tag}"'} if tag else {}
