"""What a target is asked, and what comes back."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from modelprint.store.schema import Schema, now

# Any working target passes a positive control. A negative one must get another answer than its neighbours.
Role = Literal["preflight", "secret", "positive", "negative", "repeat"]


class Query(Schema):
    name: str  # unique within a check, such as "probe 3"
    role: Role
    text: str  # a prompt, or a file's name
    item: int | None = Field(default=None, ge=0)  # the probe or pair that it discloses, counted in the window
    settings: dict[str, JsonValue] = Field(default_factory=dict)


class Exchange(Schema):
    """A query with its reply, or its failure. Headers and URLs, and so keys, are never kept."""

    query: Query
    reply: JsonValue = None
    failure: str | None = None
    status: int | None = None  # of a failure
    route: str = ""  # below the API's base
    request: dict[str, JsonValue] | None = (
        None  # the body that was sent, or what is known of a file made for this query
    )
    served: dict[str, str] = Field(default_factory=dict)  # what the target said of itself
    queries: int = Field(default=1, ge=0)  # answers asked for, retries included
    at: datetime = Field(default_factory=now)
