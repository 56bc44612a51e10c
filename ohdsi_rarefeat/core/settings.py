"""The base of every block of a study file."""

from pydantic import BaseModel, ConfigDict, model_validator

MAX_KEYS = 200


class Settings(BaseModel):
    """Frozen and validated on construction. Unknown keys are errors."""

    # Each validator is built on its first use, since a command needs only a few of them.
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _few_keys(cls, content: object) -> object:
        """Pydantic would otherwise keep an error for each of a million unknown keys."""
        if isinstance(content, dict) and len(content) > MAX_KEYS:
            raise ValueError(f"it has over {MAX_KEYS} keys, which no block of settings needs")
        return content
