"""The base of every block of a study file."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Frozen and validated on construction. Unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
