"""S3, Azure Blob Storage and Google Cloud Storage, each with its own addresses and credentials."""

import hashlib
import hmac
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.parse import quote, unquote

from rig.keboola._http import Request, Response

BUCKET, REGION = "kbc-exports", "eu-central-1"
HOSTS = {
    "aws": f"{BUCKET}.s3.{REGION}.amazonaws.com",
    "azure": "kbcfiles.blob.core.windows.net",
    "gcp": "storage.googleapis.com",
}
PROVIDERS = tuple(HOSTS)
_SLICE_PREFIXES = {
    "aws": f"s3://{BUCKET}/",
    "azure": f"azure://{HOSTS['azure']}/{BUCKET}/",
    "gcp": f"gs://{BUCKET}/",
}
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
)
_MOST_SKEW = 15 * 60


class Clouds:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.objects: dict[tuple[str, str], bytes | Path] = {}
        """By provider and key."""
        self.secrets = {name: token_hex(16) for name in ("link", "aws", "session", "azure", "gcp")}
        self._clock = clock

    def address(self, provider: str, key: str) -> str:
        """As a manifest lists it."""
        return _SLICE_PREFIXES[provider] + key

    def signed_link(self, provider: str, key: str) -> str:
        path = quote(key if provider == "aws" else f"{BUCKET}/{key}")
        return f"https://{HOSTS[provider]}/{path}?signature={self.secrets['link']}"

    def access(self, provider: str, key: str) -> dict[str, Any]:
        """What `federationToken` adds to a file's details."""
        secret = self.secrets[provider]
        if provider == "aws":
            credentials = {"AccessKeyId": "ASIAFAKE", "SecretAccessKey": secret}
            return {
                "s3Path": {"bucket": BUCKET, "key": key},
                "credentials": credentials | {"SessionToken": self.secrets["session"]},
            }
        if provider == "azure":
            connection = f"BlobEndpoint=https://{HOSTS[provider]};SharedAccessSignature=sv=2017-11-09&sr=c"
            return {
                "absPath": {"container": BUCKET, "name": key},
                "absCredentials": {"SASConnectionString": f"{connection}&sig={secret}%2B%3D"},
            }
        return {
            "gcsPath": {"bucket": BUCKET, "key": key},
            "gcsCredentials": {"access_token": secret, "projectId": "kbc", "token_type": "Bearer"},
        }

    def answer(self, request: Request) -> Response:
        provider = next(provider for provider, host in HOSTS.items() if host == request.host)
        path, is_linked = request.path, request.query.get("signature") == self.secrets["link"]
        if provider == "aws":
            key, is_allowed = path[1:], self._is_signed(request)
        elif provider == "azure" or is_linked:
            key = path.removeprefix(f"/{BUCKET}/")
            is_allowed = request.query.get("sig") == f"{self.secrets['azure']}+="
        else:
            found = re.fullmatch(rf"(?:/download)?/storage/v1/b/{BUCKET}/o/([^/]+)", path)
            key = found[1] if found and request.query.get("alt") == "media" else ""
            is_allowed = request.headers.get("authorization") == f"Bearer {self.secrets['gcp']}"
        if not (is_allowed or is_linked):
            return self.refusal(request)
        if (content := self.objects.get((provider, unquote(key)))) is None:
            return Response(b"<Error><Code>NoSuchKey</Code></Error>", 404)
        if isinstance(content, bytes) and "x-ms-range" in request.headers:  # Azure's SDK always asks so.
            return Response(content, 206, {"Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"})
        return Response(content)

    def refusal(self, request: Request) -> Response:
        """It echoes the request, as S3's does."""
        return Response(f"<Error><Code>AccessDenied</Code><Sent>{request}</Sent></Error>".encode(), 403)

    def _is_signed(self, request: Request) -> bool:
        headers = request.headers
        if not (match := _AUTHORIZATION.fullmatch(headers.get("authorization", ""))):
            return False
        key_id, scope, names, signature = match.groups()
        moment, signed = headers["x-amz-date"], names.split(";")
        lines = [request.method, quote(unquote(request.path)), ""]
        lines += [*(f"{name}:{headers[name]}" for name in signed), "", names, headers["x-amz-content-sha256"]]
        digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        key = b"AWS4" + self.secrets["aws"].encode()
        for step in (moment[:8], REGION, "s3", "aws4_request"):
            key = hmac.new(key, step.encode(), hashlib.sha256).digest()
        expected = hmac.new(key, f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{digest}".encode(), hashlib.sha256)
        return (
            (key_id, signature) == ("ASIAFAKE", expected.hexdigest())
            and headers.get("x-amz-security-token") == self.secrets["session"]
            and {"host", *(name for name in headers if name.startswith("x-amz-"))} <= set(signed)
            and abs(datetime.fromisoformat(moment).timestamp() - self._clock()) < _MOST_SKEW
        )
