"""The base of every block of a study file."""

from pydantic import BaseModel, ConfigDict, model_validator

MAX_KEYS = 200


class Settings(BaseModel):
    """Frozen and validated on construction. Unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _few_keys(cls, content: object) -> object:
        """Pydantic would otherwise keep an error for each of a million unknown keys."""
        if isinstance(content, dict) and len(content) > MAX_KEYS:
            raise ValueError(f"it has over {MAX_KEYS} keys, which no block of settings needs")
        return content
