"""Reads a file that a user named, up to a limit."""

from pathlib import Path

from ohdsi_rarefeat.core.errors import InputError

MAX_FILE_BYTES, MAX_MODEL_BYTES = 5_000_000, 50_000_000


def read_file(path: Path, kind: str, most: int = MAX_FILE_BYTES) -> bytes:
    """`kind` is what the messages call it."""
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the {kind} {path}: {getattr(error, 'strerror', error)}. Check the path."
        ) from None
    if len(content) > most:
        raise InputError(f"{path} is over {most:,} bytes, which no {kind} needs. Is it the right file?")
    return content


def read_model_file(path: Path) -> bytes:
    return read_file(path, "saved model", MAX_MODEL_BYTES)
