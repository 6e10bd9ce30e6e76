"""A DuckDB that reads extracts without trusting them."""

import glob
import os
import re
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from connectors.contract import sql_identifier, sql_text
from connectors.extracts.faults import ExtractError, Finding, NotHereError, warning
from connectors.extracts.folders import DATABASE, is_extract
from connectors.extracts.remotes import Allowed, Remote

_LONGEST_QUOTE = 500
_BUILT_IN = "duckdb"
# In DuckDB 1.5, a SELECT from enable_logging() or enable_profiling() writes files despite locked settings.
_WRITING_STEP = re.compile(r'"name":\s*"(ENABLE_\w+)')


def is_utf8(text: str) -> bool:
    """Invalid UTF-8 in a path or an argument reaches Python as surrogates."""
    return not re.search(r"[\ud800-\udfff]", text)


def relation(source: str, table: str) -> str:
    return f"{sql_identifier(source)}.main.{sql_identifier(table)}"


class Reader:
    """Attach what is needed, then call `confine`, and only then query a view."""

    def __init__(self, db: duckdb.DuckDBPyConnection, allowed: Allowed, timeout: float) -> None:
        self.db = db
        self.allowed = allowed
        self.warnings: list[Finding] = []
        self._timeout = timeout
        self._tokens: set[str] = set()
        self._passwords: set[str] = set()
        self._has_extension = False
        db.execute("SET autoinstall_known_extensions = false; SET autoload_known_extensions = false")
        db.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")

    @contextmanager
    def step(self, cause: str, remedy: str) -> Iterator[None]:
        """Gives DuckDB a deadline, and its errors a remedy."""
        deadline = threading.Timer(self._timeout, self.db.interrupt)
        deadline.daemon = True
        deadline.start()
        try:
            yield
        except duckdb.Error as error:
            if deadline.finished.is_set() or isinstance(error, duckdb.InterruptException):
                raise ExtractError(
                    f"{cause}: no answer in {self._timeout:g} s", "Allow more with --timeout."
                ) from None
            if isinstance(error, duckdb.PermissionException):
                remedy = (
                    "Only the extracts' folders are read. Publish a moved extract again, "
                    "or add the file's folder with --allow-folder."
                )
            raise ExtractError(f"{cause}: {self._quoted(error)}", remedy) from None
        finally:
            deadline.cancel()

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.db.execute(sql, parameters).fetchall()

    def without_tokens(self, value: Any) -> Any:
        """Masks tokens in a result, since DuckDB's system tables can show the options of an ATTACH."""
        if self._tokens and isinstance(value, list | tuple):
            return tuple(map(self.without_tokens, value))
        return _masked(value, self._tokens) if isinstance(value, str) else value

    def attach_file(self, database: Path, alias: str) -> None:
        self.db.execute(f"ATTACH {sql_text(database)} AS {sql_identifier(alias)} (TYPE duckdb, READ_ONLY)")

    def attach_extract(self, folder: Path, alias: str) -> None:
        if not is_extract(folder):
            raise ExtractError(
                f"it has no readable {DATABASE}", "Run its connector, check its mode, or remove the folder."
            )
        if not is_utf8(str(folder)):
            raise ExtractError("its path is not UTF-8, which DuckDB needs", "Publish it under another.")
        remedy = "Publish it again: build it under another name, close it, then rename it into place."
        with self.step(f"{DATABASE} cannot be opened", remedy):
            self.attach_file(folder / DATABASE, alias)

    def attach_remote(self, remote: Remote) -> None:
        self._passwords.update(remote.secrets)
        self.allowed.check(remote)
        token = os.environ.get(remote.token_env, "") if remote.sends_token else ""
        if remote.sends_token and not token:
            raise NotHereError(f"{remote.token_env} is not set", f"Set it to the token for {remote.alias}.")
        if remote.extension != _BUILT_IN:
            self._load(remote.extension)
        if token:
            self._tokens.add(token)
            if not self.allowed.hosts:
                cause = f"{remote.token_env} goes to {remote.masked().url}, as it would to any host"
                self.warnings.append(warning(cause, "List yours in AGNES_REMOTE_ATTACH_HOST_ALLOWLIST."))
        with self.step(f"{remote.alias} cannot be attached", "Check its url, its token and the network."):
            self.db.execute(remote.attach_statement("?"), [token] if token else [])

    def confine(self, folders: Iterable[Path]) -> None:
        """Limits file access to `folders`: a view is untrusted SQL, which could otherwise read any file."""
        # An extension needs network access, and DuckDB has one switch for all external access.
        if not self._has_extension:
            paths = [*map(str, folders), *map(os.path.abspath, self.allowed.folders)]
            paths = list(filter(is_utf8, [*paths, *map(os.path.realpath, paths)]))
            # DuckDB checks a view's glob against this list before expanding it, so list escaped paths too.
            self.rows("SET allowed_directories = ?", [*paths, *map(glob.escape, paths)])
            self.db.execute("SET enable_external_access = false")
        self.db.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")

    def bind(self, select: str, *parameters: object) -> None:
        """Plans the SELECT without reading a row, and refuses one that could write files."""
        plan = self.rows(f"EXPLAIN (FORMAT json) {select}", *parameters)[0][1]
        if writing := _WRITING_STEP.search(plan):
            raise ExtractError(f"it calls {writing[1].lower()}(), which can write files", "Remove that call.")

    def bind_view(self, source: str, table: str) -> None:
        remedy = "Publish it again, with absolute paths to whole files and its remote in _remote_attach."
        with self.step("its view does not bind", remedy):
            self.bind(f"SELECT * FROM {relation(source, table)}")

    def _load(self, extension: str) -> None:
        name = sql_identifier(extension)
        try:
            with self.step(
                f"the extension {extension} cannot be loaded",
                f"Install it for DuckDB {duckdb.__version__}; --install downloads it.",
            ):
                if self.allowed.install:
                    is_core = self.rows(
                        "FROM duckdb_extensions() WHERE extension_name = $1 OR list_contains(aliases, $1)",
                        extension,
                    )
                    self.db.execute(f"INSTALL {name}" if is_core else f"INSTALL {name} FROM community")
                self.db.execute(f"LOAD {name}")
        except ExtractError as error:
            raise NotHereError(error.cause, error.remedy) from None
        self._has_extension = True

    def _quoted(self, error: Exception) -> str:
        """The error without the statement that DuckDB appends, which may contain part of a URL."""
        text = _masked(str(error).partition("\n\nLINE ")[0], self._tokens | self._passwords)
        return " ".join(text.split())[:_LONGEST_QUOTE]


@contextmanager
def new_reader(allowed: Allowed, timeout: float) -> Iterator[Reader]:
    """Uses an in-memory database: DuckDB would reuse one that this process had opened at a path."""
    with (
        tempfile.TemporaryDirectory(prefix="doorstep-") as spill,
        closing(duckdb.connect(config={"temp_directory": spill})) as db,
    ):
        yield Reader(db, allowed, timeout)


def _masked(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
