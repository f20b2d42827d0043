"""What rubric files and model files share: a folder of them, a format number, and an identity."""

import hashlib
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from streams.errors import InputError

LARGEST_FILE = 16 * 2**20


def listing(folder: Path, suffix: str) -> list[Path]:
    """Hidden files are left out: editors and deployment tools keep their work in them."""
    try:
        return sorted(path for path in folder.iterdir() if path.suffix.lower() == suffix and path.name[0] != ".")
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; it must be a folder of {suffix} files") from None


def read(path: Path, parse: Callable[[str], Any], kind: str, newest: int) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"it is larger than {LARGEST_FILE >> 20} MiB")
        document = parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as a {kind}: {error}") from None
    if not isinstance(document, dict) or "format" not in document:
        raise InputError(f"{path}: format: is missing; a {kind} begins with its format, which is {newest}")
    if document["format"] != newest:
        raise InputError(f"{path}: format: is {document['format']!r}, but this release reads {kind} format {newest}")
    return document


def explain(error: Exception) -> str:
    """A validation error as `field: cause`."""
    cause, _, field = str(error).partition(" - at `$")
    return ": ".join(filter(None, [field.strip(".`"), " ".join(cause.replace("`", "'").split())[:300]]))


def suggest(word: str, choices: list[str], likeness: float = 0.6) -> str:
    close = get_close_matches(word.lower(), choices, 1, likeness)
    return f"; did you mean {close[0]!r}?" if close else ""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
