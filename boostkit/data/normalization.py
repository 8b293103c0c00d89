"""Normalized forms of text categories, for matching values that differ only in spelling."""

import re
import unicodedata
from typing import Any

_ZERO_FRACTION = re.compile(r"-?\d+\.0+")


def normalize_category(value: Any) -> Any:
    """Remove differences in Unicode form, case and outer whitespace; map "101.0" to "101"."""
    if type(value) is not str:
        return value
    form = unicodedata.normalize("NFKC", value).casefold().strip()
    return form.partition(".")[0] if "." in form and _ZERO_FRACTION.fullmatch(form) else form
