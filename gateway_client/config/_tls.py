"""Trust and client certificates, the same for every kind of connection."""

import ssl
from typing import Self

from pydantic import model_validator

from gateway_client.config._errors import SettingError
from gateway_client.config._fields import ConfigPath, Section


class TlsSettings(Section):
    ca_file: ConfigPath | None = None
    """One or more private CAs (PEM), or the server's own certificate, trusted beside the system's."""
    cert_file: ConfigPath | None = None
    """The client certificate (PEM)."""
    key_file: ConfigPath | None = None
    """Its key (PEM, no passphrase), unless that is in `cert_file`."""

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # As in curl: any certificate in ca_file is trusted as it is, be it a leaf or an intermediate CA.
        context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        context.post_handshake_auth = True
        self._load_into(context)
        return context

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.key_file and not self.cert_file:
            raise SettingError("is missing", "A key_file needs its certificate.", key="cert_file")
        if self.ca_file or self.cert_file:
            self._load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        return self

    def _load_into(self, context: ssl.SSLContext) -> None:
        try:
            if self.ca_file:
                context.load_verify_locations(self.ca_file)
        except OSError as error:
            raise SettingError(
                f"cannot load {self.ca_file} ({error.strerror})",
                "Point it at a readable PEM certificate.",
                key="ca_file",
            ) from None
        try:
            if self.cert_file:
                # Without a password, OpenSSL would ask for one on the terminal and wait.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise SettingError(
                f"cannot load {self.cert_file} with the key in {self.key_file or 'it'} ({error.strerror})",
                "Give a readable PEM certificate and its own key, without a passphrase.",
                key="cert_file",
            ) from None
