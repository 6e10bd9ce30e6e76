"""A private CA, with a certificate for a loopback server and one for its client."""

import ssl
from pathlib import Path

import trustme

from rig.ports import HOST


class Certificates:
    """PEM files in `folder`. Pass other `server_names` for a server that a client must not trust."""

    def __init__(self, folder: Path, server_names: tuple[str, ...] = (HOST, "localhost")) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.ca_file = folder / "ca.pem"
        self.server_cert_file, self.server_key_file = folder / "server.pem", folder / "server.key"
        self.client_cert_file, self.client_key_file = folder / "client.pem", folder / "client.key"

        ca = trustme.CA()
        ca.cert_pem.write_to_path(self.ca_file)
        server, client = ca.issue_cert(*server_names), ca.issue_cert("client.test", common_name="client")
        server.cert_chain_pems[0].write_to_path(self.server_cert_file)
        server.private_key_pem.write_to_path(self.server_key_file)
        client.cert_chain_pems[0].write_to_path(self.client_cert_file)
        client.private_key_pem.write_to_path(self.client_key_file)

    def settings(self, *, client_cert: bool = True) -> dict[str, str]:
        """A `[door.tls]` or `[source.tls]` table."""
        identity = {"cert_file": str(self.client_cert_file), "key_file": str(self.client_key_file)}
        return {"ca_file": str(self.ca_file), **(identity if client_cert else {})}

    def server_context(self, *, require_client_cert: bool) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca_file)
        context.load_cert_chain(self.server_cert_file, self.server_key_file)
        context.verify_mode = ssl.CERT_REQUIRED if require_client_cert else ssl.CERT_NONE
        return context

    def client_context(self, *, client_cert: bool = True) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca_file)
        if client_cert:
            context.load_cert_chain(self.client_cert_file, self.client_key_file)
        return context
