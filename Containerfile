# podman build --format docker --tag doorstep .      (the OCI format drops HEALTHCHECK)
# docker build --file Containerfile --tag doorstep .

# Any base with Python 3.11 or later, its venv module and CA certificates.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# Beside those for replicas, notices and file servers. For instance --build-arg EXTRAS=[extract]
ARG EXTRAS=""
COPY . /source
RUN python3 -m venv /opt/doorstep \
 && /opt/doorstep/bin/pip install --no-cache-dir "/source[cluster,notify,sftp,s3,smb,ftp]" \
 && { [ -z "${EXTRAS}" ] || /opt/doorstep/bin/pip install --no-cache-dir "/source${EXTRAS}"; } \
 && /opt/doorstep/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
COPY --from=build /opt/doorstep /opt/doorstep
# A new named volume takes this owner. Group 0 serves platforms that choose the user themselves.
RUN install -d -m 770 -o 10001 -g 0 /var/lib/doorstep
ENV PATH=/opt/doorstep/bin:/usr/local/bin:/usr/bin:/bin \
    STATE_DIRECTORY=/var/lib/doorstep \
    TMPDIR=/var/lib/doorstep \
    DOORSTEP_HTTP__LISTEN=127.0.0.1:9464
USER 10001:10001
VOLUME /var/lib/doorstep
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["python3", "-c", \
    "import http.client, os; c = http.client.HTTPConnection(os.environ['DOORSTEP_HTTP__LISTEN'], timeout=5); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["doorstep"]
CMD ["run"]
