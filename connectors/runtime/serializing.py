"""Keeps the fields that most connectors do not use out of the JSON of a status."""

from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer


def omit_if_empty(*fields: str) -> Any:
    """A serializer that leaves these fields out while they are empty. Assign it in a model's class body."""

    # No return type, because pydantic would use it as the model's schema.
    def serialize(self: BaseModel, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]  # noqa: ANN202
        return {key: value for key, value in dump(self).items() if value or key not in fields}

    return model_serializer(mode="wrap")(serialize)
