from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

# Names end up in file names and on command lines, so they hold nothing that a path or a shell treats specially.
Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=64)]
ImportPath = Annotated[str, StringConstraints(pattern=r"^[\w.]+:\w+$")]


class Model(BaseModel):
    """Immutable, and a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
