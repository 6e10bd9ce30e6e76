"""BigQuery's types in Parquet. A type with no exact counterpart is kept as BigQuery's own text."""

from collections.abc import Sequence

import pyarrow as pa  # type: ignore[import-untyped]
from google.cloud.bigquery import SchemaField

from connectors.pull import RefusedError

_EXACT = {
    "BOOLEAN": pa.bool_(),
    "BOOL": pa.bool_(),
    "INTEGER": pa.int64(),
    "INT64": pa.int64(),
    "FLOAT": pa.float64(),
    "FLOAT64": pa.float64(),
    "NUMERIC": pa.decimal128(38, 9),
    "STRING": pa.string(),
    "BYTES": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
}
_MICROSECONDS = 6


def lossless(field: SchemaField) -> SchemaField:
    """Reads inexact types as text, such as BIGNUMERIC, whose 76 digits DuckDB would round to a DOUBLE."""
    if int(field.to_api_repr().get("timestampPrecision") or _MICROSECONDS) > _MICROSECONDS:
        raise RefusedError(f"the column {field.name} has picoseconds, which would be lost. CAST it AS STRING")
    if field.fields:
        return SchemaField(
            field.name, "RECORD", field.mode, fields=[lossless(inner) for inner in field.fields]
        )
    return SchemaField(field.name, field.field_type if field.field_type in _EXACT else "STRING", field.mode)


def arrow_schema(fields: Sequence[SchemaField]) -> pa.Schema:
    return pa.schema([_arrow_field(field) for field in fields])


def _arrow_field(field: SchemaField) -> pa.Field:
    kind = pa.struct(arrow_schema(field.fields)) if field.fields else _EXACT[field.field_type]
    return pa.field(field.name, pa.list_(kind) if field.mode == "REPEATED" else kind)
