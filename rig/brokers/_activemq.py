"""ActiveMQ Classic, driven over STOMP, and over JMS for what STOMP cannot publish."""

import os
import re
import shutil
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, load_pem_private_key, pkcs12

from rig.brokers._broker import START_TIMEOUT, Broker, BrokerMissingError, Message, Queue, unique_name
from rig.certificates import Certificates
from rig.ports import HOST
from rig.process import Process
from rig.waiting import TIMEOUT

_CONFIG = """\
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="
    http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
    http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="rig" useJmx="false" dataDirectory="data">
    <persistenceAdapter>
      <kahaDB directory={store} journalMaxFileLength="4mb">
        <locker><shared-file-locker lockAcquireSleepInterval="200"/></locker>
      </kahaDB>
    </persistenceAdapter>
    {extra}
    <transportConnectors>{connectors}</transportConnectors>
  </broker>
</beans>
"""
_LOGIN = """
    <plugins><simpleAuthenticationPlugin><users>
      <authenticationUser username={} password={} groups="users"/>
    </users></simpleAuthenticationPlugin></plugins>
"""
_TLS = """
    <sslContext>
      <sslContext keyStore="file:keys.p12" keyStoreType="PKCS12" keyStorePassword="rig"
                  trustStore="file:trust.p12" trustStoreType="PKCS12" trustStorePassword="rig"/>
    </sslContext>
"""
_LOGGING = """\
log4j.rootLogger=INFO, console
log4j.logger.org.apache.activemq.broker.region.AbstractRegion=DEBUG
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %m%n
"""
_TRANSFORMATION_JARS = [Path("/usr/share/java/xstream.jar"), Path("/usr/share/java/jettison.jar")]
_JAVA = (
    "java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Djava.net.preferIPv4Stack=true"
)


class ActiveMQ(Broker):
    """Two brokers on one `store` are a failover pair: `start(wait=False)` the second, which is the standby.

    `extra_xml` goes inside the `<broker>` element. With `transforms` it loads the libraries that STOMP's
    `transformation` header needs, which Debian's ActiveMQ leaves out.
    """

    def __init__(
        self,
        folder: Path,
        *,
        store: Path | None = None,
        extra_xml: str = "",
        transforms: bool = False,
        **options: Any,
    ) -> None:
        self._home = Path(os.environ.get("ACTIVEMQ_HOME", "/usr/share/activemq"))
        if not (self._home / "bin" / "activemq.jar").exists() or not shutil.which("java"):
            raise BrokerMissingError("ActiveMQ is missing: install Debian's activemq, or set ACTIVEMQ_HOME")
        if transforms and not all(jar.exists() for jar in _TRANSFORMATION_JARS):
            raise BrokerMissingError(
                "Jars are missing: install Debian's libxstream-java and libjettison-java"
            )
        super().__init__(folder, **options)
        self.transforms = transforms
        self.store = store or self.folder / "kahadb"
        self.extra_xml = extra_xml
        self._openwire_port = self._ports.reserve()

    def new_queue(self) -> Queue:
        name = unique_name()  # ActiveMQ makes a queue on its first use
        return Queue(name, f"/queue/{name}")

    def consumers(self, queue: Queue) -> int:
        # From the log of this run: JMX would listen beyond loopback, and advisories need an optional library.
        log = self.log.rpartition(") is starting\n")[2]
        changes = re.findall(
            rf"(adding|removing) consumer: (\S+) for destination: queue://{queue.name}\n", log
        )
        latest = {consumer: change for change, consumer in changes}
        return list(latest.values()).count("adding")

    def remove(self, queue: Queue, body: bytes, timeout: float = TIMEOUT) -> None:
        with self.connect(timeout) as client:
            client.send(
                "SUBSCRIBE", {"id": "0", "destination": queue.destination, "ack": "client-individual"}
            )
            try:
                while (frame := client.receive()).body != body:
                    pass
            except TimeoutError:
                raise TimeoutError(
                    f"waited {timeout:g} s for {body[:80]!r} to be free in {queue.name}"
                ) from None
            client.request("ACK", {"id": frame.headers["ack"]})

    def publish_jms(self, messages: Iterable[tuple[Queue, str]]) -> None:
        """Publish a message of each kind that JmsPublisher.java names, with that name in a `kind` header."""
        source, url = Path(__file__).with_name("JmsPublisher.java"), f"tcp://{HOST}:{self._openwire_port}"
        wanted = [f"{queue.name}={kind}" for queue, kind in messages]
        command = [*_JAVA.split(), "-cp", f"{self._home}/lib/*", str(source), url, *wanted]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=START_TIMEOUT)

    def _listening_ports(self) -> list[int]:
        return [*super()._listening_ports(), self._openwire_port]

    def _commit(self, queue: Queue, batches: Iterator[list[Message]]) -> None:
        with self.connect() as client:
            for number, batch in enumerate(batches):
                transaction = {"transaction": str(number)}
                client.send("BEGIN", transaction)
                for message in batch:
                    headers = {
                        "destination": queue.destination,
                        "persistent": "true",
                        "content-length": len(message.body),
                        "content-type": message.content_type,
                        "amqp-message-id": message.id,
                        **transaction,
                        **message.headers,
                    }
                    given = {name: str(value) for name, value in headers.items() if value is not None}
                    client.send("SEND", given, message.body)
                client.request("COMMIT", transaction)

    def _take_all(self, queue: Queue) -> list[bytes]:
        mark = uuid.uuid4().bytes  # STOMP does not say where a backlog ends, so end it with a mark
        self.publish(queue, mark)
        with self.connect() as client:
            client.send("SUBSCRIBE", {"id": "0", "destination": queue.destination, "ack": "auto"})
            return list(iter(lambda: client.receive().body, mark))

    def _launch(self) -> Process:
        extra, uris = self.extra_xml, [f"stomp://{self.address}", f"tcp://{HOST}:{self._openwire_port}"]
        if self.login:
            extra += _LOGIN.format(*map(quoteattr, self.login))
        if self.tls:
            (self.folder / "keys.p12").write_bytes(_key_store(self.tls))
            (self.folder / "trust.p12").write_bytes(_trust_store(self.tls))
            extra += _TLS
            uris.append(
                f"stomp+ssl://{self.tls_address}?needClientAuth={str(self.require_client_cert).lower()}"
            )
        connectors = "".join(f'<transportConnector uri="{uri}"/>' for uri in uris)
        config = _CONFIG.format(store=quoteattr(str(self.store)), extra=extra, connectors=connectors)
        (self.folder / "activemq.xml").write_text(config)
        (self.folder / "log4j.properties").write_text(_LOGGING)
        if self.transforms:
            (self.folder / "lib").mkdir(exist_ok=True)
            for library in _TRANSFORMATION_JARS:
                shutil.copy(library, self.folder / "lib")
        folders = [f"-Dactivemq.{role}={self.folder}" for role in ("base", "conf", "data")]
        jar = [f"-Dactivemq.home={self._home}", "-jar", f"{self._home}/bin/activemq.jar"]
        return Process(
            [*_JAVA.split(), *folders, *jar, "start", "xbean:file:activemq.xml"], log_file=self.log_file
        )


def _key_store(tls: Certificates) -> bytes:
    key = load_pem_private_key(tls.server_key_file.read_bytes(), password=None)
    assert isinstance(key, EllipticCurvePrivateKey)
    certificate = x509.load_pem_x509_certificate(tls.server_cert_file.read_bytes())
    return pkcs12.serialize_key_and_certificates(
        b"server", key, certificate, None, BestAvailableEncryption(b"rig")
    )


def _trust_store(tls: Certificates) -> bytes:
    ca = pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(tls.ca_file.read_bytes()), b"ca")
    return pkcs12.serialize_java_truststore([ca], BestAvailableEncryption(b"rig"))
