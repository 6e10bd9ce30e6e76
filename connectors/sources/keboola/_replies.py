"""The parts of Keboola's replies that are used. The rest is dropped, since some of it echoes the token."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from connectors.contract import PermanentError, printable

T = TypeVar("T")

Keyed = Annotated[dict[str, T], BeforeValidator(lambda value: value or {})]
"""Keboola sends an empty object as `[]`."""
HostPart = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$")]
Credential = Annotated[str, Field(pattern=r"^[!-~]+$", repr=False)]
"""Checked to fit a header, so that no later error quotes it."""


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)


ModelT = TypeVar("ModelT", bound=Model)


def parsed(model: type[ModelT], data: Any, what: str) -> ModelT:
    try:
        return model.model_validate(data)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = printable(".".join(map(str, first["loc"]))) or "the whole"
        raise PermanentError(
            f"cannot understand {what} ({place}: {first['msg']}). Check that source.url is a Keboola stack"
        ) from None


class Project(Model):
    id: str
    name: str = ""


class Token(Model):
    owner: Project
    expires: str | None = None
    bucket_permissions: Keyed[str] = Field(default={})


class Metadata(Model):
    key: str
    value: Any = None
    provider: str = ""
    timestamp: str = ""


class NativeType(Model):
    type: str = ""
    length: str | None = None


class TypedColumn(Model):
    name: str
    basetype: str | None = None
    definition: NativeType | None = None


class Definition(Model):
    columns: list[TypedColumn] = Field(default=[])


class Declarations(Model):
    definition: Definition | None = None
    column_metadata: Keyed[list[Metadata]] = Field(default={})


class ListedTable(Model):
    id: str
    display_name: str | None = None


class TableDetail(Declarations):
    id: str
    columns: list[str] = Field(min_length=1)
    primary_key: list[str] = Field(default=[])
    created: str | None = None
    rows_count: int | None = None
    metadata: list[Metadata] = Field(default=[])
    source_table: Declarations | None = None
    """For an alias, the table that it points to."""

    @property
    def description(self) -> str:
        return next((str(m.value) for m in self.metadata if m.key == "KBC.description" and m.value), "")


class Job(Model):
    id: int
    status: str
    created_time: AwareDatetime
    results: Any = None
    error: Any = None


class FileId(Model):
    id: int


class ExportResults(Model):
    file: FileId


class AwsCredentials(Model):
    key_id: Credential = Field(alias="AccessKeyId")
    secret: Credential = Field(alias="SecretAccessKey")
    session_token: Credential = Field(alias="SessionToken")


class AzureCredentials(Model):
    connection_string: Credential = Field(alias="SASConnectionString")


class GcpCredentials(Model):
    access_token: Credential = Field(alias="access_token")


class BucketPath(Model):
    bucket: HostPart


class ContainerPath(Model):
    container: HostPart


class File(Model):
    url: str = Field(pattern=r"^https://[!-~]+$", repr=False)
    """A signed URL: of the manifest, or of the data if the file is not sliced."""
    is_sliced: bool
    provider: Literal["aws", "azure", "gcp"] = "aws"


class AwsFile(File):
    region: HostPart
    s3_path: BucketPath
    credentials: AwsCredentials


class AzureFile(File):
    abs_path: ContainerPath
    abs_credentials: AzureCredentials


class GcpFile(File):
    gcs_path: BucketPath
    gcs_credentials: GcpCredentials


class Slice(Model):
    url: str = Field(repr=False)


class SliceManifest(Model):
    entries: list[Slice]
