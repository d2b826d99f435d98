"""Comparing and ordering names as people do."""

import re
import unicodedata


def fold(name: object) -> str:
    """A name as people compare them: whatever its letter case, or the way its accents were composed."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def natural(name: object) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", fold(name)))]
