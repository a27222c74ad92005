"""The base of every response body, which lets an older client read a newer server."""

from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetJsonSchemaHandler


class Answer(BaseModel):
    """A body that the server sends. Fields that a newer server adds are kept as attributes."""

    model_config = ConfigDict(
        frozen=True, extra="allow", validate_by_name=True, serialize_by_alias=True
    )


class OpenEnum:
    """Annotates a `Literal` so that any string passes, as a newer server may know more values.

    The type checker and the OpenAPI document still see the listed ones.
    """

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        self._values = list(get_args(source))
        return handler.generate_schema(str)

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        return handler(schema) | {"enum": self._values}
