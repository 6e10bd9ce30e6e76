"""The request for a slice on each cloud. A credential goes only to the export's own bucket or container."""

from typing import Any
from urllib.parse import quote, unquote

import httpx

from connectors.contract import PermanentError, printable
from connectors.sources._sigv4 import Signer
from connectors.sources.keboola._replies import AwsFile, AzureFile, File, GcpFile, parsed

_WHAT = "the export's file"


def slice_request(details: Any, address: str, now: float) -> httpx.Request:
    """`details` is Keboola's description of the sliced file, and `address` is from its manifest."""
    match parsed(File, details, _WHAT).provider:
        case "aws":
            return _from_aws(parsed(AwsFile, details, _WHAT), address, now)
        case "azure":
            return _from_azure(parsed(AzureFile, details, _WHAT), address)
        case "gcp":
            return _from_gcp(parsed(GcpFile, details, _WHAT), address)


def _from_aws(file: AwsFile, address: str, now: float) -> httpx.Request:
    bucket, credentials = file.s3_path.bucket, file.credentials
    home = f"https://{bucket}.s3.{file.region}.amazonaws.com/"
    if address.startswith((home, f"https://{bucket}.s3.amazonaws.com/")) and address.isprintable():
        return httpx.Request("GET", address)  # Signed already.
    url = home + quote(_key(address, f"s3://{bucket}/"))
    request = httpx.Request("GET", url, headers={"x-amz-security-token": credentials.session_token})
    signer = Signer(credentials.key_id, credentials.secret, file.region)
    request.headers.update(signer.headers("GET", request.url.raw_path.decode(), request.headers, b"", now))
    return request


def _from_azure(file: AzureFile, address: str) -> httpx.Request:
    parts = dict(part.partition("=")[::2] for part in file.abs_credentials.connection_string.split(";"))
    endpoint, signature = parts.get("BlobEndpoint"), parts.get("SharedAccessSignature")
    if not endpoint or not signature:
        raise PermanentError("Keboola's connection string for Azure has no endpoint, or no signature")
    home = f"{httpx.URL(endpoint).host}/{file.abs_path.container}/"
    return httpx.Request("GET", f"https://{home}{quote(_key(address, f'azure://{home}'))}?{signature}")


def _from_gcp(file: GcpFile, address: str) -> httpx.Request:
    bucket = file.gcs_path.bucket
    key = quote(_key(address, f"gs://{bucket}/"), safe="")
    return httpx.Request(
        "GET",
        f"https://storage.googleapis.com/storage/v1/b/{bucket}/o/{key}?alt=media",
        headers={"Authorization": f"Bearer {file.gcs_credentials.access_token}"},
    )


def _key(address: str, home: str) -> str:
    key = address.removeprefix(home)
    if key in (address, "") or ".." in unquote(key).replace("\\", "/").split("/"):
        raise PermanentError(
            f"the export lists a slice outside {home}, which is refused: "
            f"{printable(address.partition('?')[0][:200])}. Report it to Keboola's support"
        )
    return key
