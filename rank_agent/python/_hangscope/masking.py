"""Masks credentials in text that goes on into reports and chats, where the job's log does not."""

import os
import re

_MASK = "***"
# Longer than any flag or count that a variable such as USE_AUTH or MAX_TOKEN holds.
_SHORTEST = 8
_NAME = r"token|secret|passw(?:or)?d|credentials?|signature|webhook|(?:api|access|private)[_-]?key"
_VARIABLE = re.compile(rf"(?:{_NAME}|_key|_pass)(?:_|$)", re.IGNORECASE)
# Each keeps its first group, and masks the rest.
_PATTERNS = (
    r"(://[^\s/:@]*:)[^\s]+(?=@)",  # a URL's password
    r"(://)[^\s/:@]+(?=@)",  # or a token in place of its user
    r"(\S\?)[\w.%~-]+=[^\s'\"]*[^\s'\".,;:)>\]]",  # a query, whose URL may have no scheme
    rf"(\b(?:Bearer|Basic) )(?![a-z]+\b)[\w.~+/=-]{{{_SHORTEST},}}",
    rf"(?i)((?:{_NAME})(?:=|['\"]: ?)['\"]?)[^\s'\",;&)]{{{_SHORTEST},}}",
)


def masked(text: str) -> str:
    values = [value for name, value in os.environ.items() if _VARIABLE.search(name)]
    for value in sorted(values, key=len, reverse=True):
        # A path says where a secret is, and may be what the error is about.
        if len(value) >= _SHORTEST and not value.startswith("/"):
            text = text.replace(value, _MASK)
    for pattern in _PATTERNS:
        text = re.sub(pattern, rf"\1{_MASK}", text)
    return text
