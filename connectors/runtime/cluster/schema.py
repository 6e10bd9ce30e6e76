"""The shared tables, and their versions."""

import zlib
from collections.abc import Mapping, Sequence

from connectors.contract import connector_class
from connectors.runtime.cluster.database import Connection, fetch
from connectors.runtime.cluster.errors import FENCED
from connectors.runtime.errors import ExitCode, ExitError

SLOTS = 64
"""Ordering keys are hashed into this many slots, and a claim is on a slot."""

_RUNTIME = "runtime"
MIGRATIONS = (
    f"""
    CREATE TABLE connector (id text NOT NULL);
    INSERT INTO connector VALUES (gen_random_uuid());
    CREATE TABLE replicas (
        id text PRIMARY KEY, label text NOT NULL, release text NOT NULL, config jsonb NOT NULL,
        wants_all boolean NOT NULL, slots integer NOT NULL, joined_at timestamptz NOT NULL,
        seen_at timestamptz NOT NULL, expires_at timestamptz NOT NULL, reported bigint NOT NULL DEFAULT 0,
        takes_requests boolean NOT NULL DEFAULT false, snapshot text, troubles text
    );
    CREATE TABLE claims (
        slot integer PRIMARY KEY, owner text REFERENCES replicas ON DELETE SET NULL,
        number bigint NOT NULL DEFAULT 0
    );
    INSERT INTO claims (slot) SELECT generate_series(0, {SLOTS - 1});
    CREATE TABLE requests (
        id bigserial PRIMARY KEY, replica text NOT NULL REFERENCES replicas ON DELETE CASCADE,
        action text NOT NULL, arguments text NOT NULL, body bytea, expires_at timestamptz NOT NULL,
        is_begun boolean NOT NULL DEFAULT false, answer text
    );
    CREATE TABLE records (
        id bigserial PRIMARY KEY, buffer text NOT NULL, owner text REFERENCES replicas ON DELETE SET NULL,
        kind text NOT NULL, sink text, at_source boolean NOT NULL, is_provisional boolean NOT NULL,
        fingerprint bytea NOT NULL, identity bytea NOT NULL, correlation text NOT NULL, line bytea NOT NULL,
        counted_deliveries bigint, created_at timestamptz NOT NULL DEFAULT now(), fields text NOT NULL,
        body bytea
    );
    ALTER TABLE records ALTER body SET STORAGE EXTERNAL;
    CREATE INDEX ON records (buffer, id);
    CREATE INDEX ON records (owner) WHERE owner IS NOT NULL;
    CREATE INDEX ON records (id) WHERE at_source AND buffer = '';
    CREATE TABLE redeliveries (
        id bigserial PRIMARY KEY, fingerprint bytea NOT NULL, identity bytea NOT NULL, line bytea NOT NULL,
        deliveries bigint NOT NULL, had_record boolean NOT NULL, at timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON redeliveries USING hash (fingerprint);
    CREATE TABLE progress (
        correlation text PRIMARY KEY, fingerprint bytea NOT NULL, fields text NOT NULL,
        at timestamptz NOT NULL DEFAULT now()
    );
    CREATE TABLE history (
        id bigserial PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), bytes_so_far bigint NOT NULL,
        words integer[] NOT NULL, names bytea NOT NULL, lines bytea NOT NULL
    );
    CREATE INDEX ON history USING gin (words);
    CREATE TABLE totals (name text PRIMARY KEY, count bigint NOT NULL, at timestamptz NOT NULL DEFAULT now());
    INSERT INTO totals VALUES ('since', 0);
    CREATE TABLE arrivals (
        expectation text NOT NULL, count bigint NOT NULL, at timestamptz NOT NULL DEFAULT now()
    );
    CREATE TABLE documents (
        name text PRIMARY KEY, content bytea NOT NULL, at timestamptz NOT NULL DEFAULT now()
    );
    -- The row lock keeps the replica from being removed until its write has been committed.
    CREATE FUNCTION require_lease() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF pg_trigger_depth() = 1 AND current_setting('doorstep.replica', true) <> '' THEN
            PERFORM FROM replicas
            WHERE id = current_setting('doorstep.replica') AND expires_at > clock_timestamp() FOR KEY SHARE;
            IF NOT FOUND THEN RAISE SQLSTATE '{FENCED}'; END IF;
        END IF;
        RETURN NULL;
    END $$
    """,
)

_UNFENCED_TABLES = """
    SELECT oid::regclass::text FROM pg_class c
    WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind = 'r'
        AND relname NOT IN ('versions', 'replicas')
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'require_lease')
"""
_FENCE = """
    CREATE TRIGGER require_lease BEFORE INSERT OR UPDATE OR DELETE ON {}
    FOR EACH STATEMENT EXECUTE FUNCTION require_lease()
"""

Parts = Mapping[str, Sequence[str]]
"""The migrations of the runtime's tables and of the source's, which have separate versions."""


def parts_for(source_type: str | None) -> Parts:
    schema = connector_class(source_type).schema if source_type else None
    return {_RUNTIME: MIGRATIONS} | ({f"source {source_type}": schema.postgres} if schema else {})


def lock(connection: Connection, schema: str) -> None:
    """Until the transaction ends, nobody else joins or migrates."""
    fetch(connection, "SELECT pg_advisory_xact_lock($1)", zlib.crc32(schema.encode()) << 16)


def versions(connection: Connection, schema: str, parts: Parts) -> dict[str, int]:
    """Empty if no replica has ever run. Raises `ExitError` if this release cannot use what is there."""
    query = "SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = 'versions'"
    if not fetch(connection, query, schema):
        return {}
    found = dict(fetch(connection, "SELECT part, version FROM versions"))
    for part, version in found.items():
        if part in parts and version > len(parts[part]):
            raise ExitError(
                ExitCode.CONFIG,
                f"The schema {schema} was written by a newer Doorstep (version {version} of its {part} "
                f"tables; this one knows up to {len(parts[part])}), and was left untouched. Upgrade.",
            )
        if part not in parts and len(parts) > 1:
            raise ExitError(
                ExitCode.CONFIG,
                f"The schema {schema} holds the state of another connector of this name, with a "
                f"{part.removeprefix('source ')} source. Give this one another name.",
            )
    return found


def is_current(found: Mapping[str, int], parts: Parts) -> bool:
    return all(found.get(part) == len(steps) for part, steps in parts.items())


def migrate(connection: Connection, schema: str, found: Mapping[str, int], parts: Parts) -> None:
    """Runs in the caller's transaction, which must hold `lock`. No replica may be running."""
    if not found:
        # A user without the right to create schemas can be given one that is ready.
        if not fetch(connection, "SELECT 1 FROM pg_namespace WHERE nspname = $1", schema):
            connection.execute(f'CREATE SCHEMA "{schema}"')
        connection.execute("CREATE TABLE versions (part text PRIMARY KEY, version integer NOT NULL)")
    for part, steps in parts.items():
        for step in steps[found.get(part, 0) :]:
            connection.execute(step)
        statement = "INSERT INTO versions VALUES ($1, $2) ON CONFLICT (part) DO UPDATE SET version = $2"
        fetch(connection, statement, part, len(steps))
    for (table,) in fetch(connection, _UNFENCED_TABLES):
        connection.execute(_FENCE.format(table))
