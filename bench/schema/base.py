from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints

# Names end up in file names and on command lines, so they hold nothing that a path or a shell treats specially.
Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=64)]
ImportPath = Annotated[str, StringConstraints(pattern=r"^[\w.]+:\w+$")]


class Schema(BaseModel):
    """Immutable, and a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def without(values: Mapping[str, Any], implied: Mapping[str, Any]) -> dict[str, Any]:
    """The values that an id spells out: all but those that it has always implied.

    What is implied is a fixed table and not the fields' defaults, so that a changed default changes the ids.
    """
    return {key: value for key, value in values.items() if key not in implied or value != implied[key]}
