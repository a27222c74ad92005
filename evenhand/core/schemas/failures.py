"""How the server says that it refused a request, an item of a batch or a row of a table."""

from pydantic import Field

from evenhand.core.schemas.base import Answer


class Cause(Answer):
    code: str
    message: str


class Failure(Answer):
    """The body of an error. In a batch it takes the place of an item that was refused."""

    error: Cause


class Refusal(Cause):
    """A row of an upload that was not taken."""

    row: int = Field(description="The place in the list, or the row of the table, from 1.")
