"""One word of a command, quoted for the user's shell. This file imports nothing heavy."""

from __future__ import annotations

import os
import re
import shlex
from typing import Literal

Shell = Literal["posix", "powershell", "cmd"]


def users_shell() -> Shell:
    """On Windows, Git Bash sets MSYSTEM and cmd sets PROMPT. Most words suit both cmd and PowerShell."""
    if os.name != "nt" or "MSYSTEM" in os.environ:
        return "posix"
    return "cmd" if "PROMPT" in os.environ else "powershell"


def can_quote(text: str, shell: Shell) -> bool:
    """Windows has no way to type control characters, and PowerShell's versions pass quotes differently."""
    if shell == "posix":
        return not text.endswith("\n")
    return text.isprintable() and not (shell == "powershell" and ('"' in text or text.endswith("\\")))


def quote(text: str, shell: Shell | None = None) -> str:
    """The word as the shell must see it to pass on `text`."""
    shell = shell or users_shell()
    if shell == "posix":
        return _for_posix(text)
    if re.fullmatch(r"\w[\w./\\:=+-]*", text):
        return text
    if shell == "powershell":
        return '"' + re.sub(r"([$`“”„])", r"`\1", text) + '"'
    # A backslash counts only before a quote, and a caret only outside quotes.
    parts = (re.sub(r'(\\+)(?="|$)', r"\1\1", part).replace('"', '""') for part in text.split("%"))
    return "^%".join(f'"{part}"' for part in parts)


def _for_posix(text: str) -> str:
    if text.isprintable():
        quoted = shlex.quote(text)
        return f"'{text}'" if quoted.startswith("=") else quoted  # Zsh would look for a program
    # The terminal never sees the bytes themselves.
    encoded = text.encode(errors="surrogateescape")
    escaped = re.sub(rb"[^\w ./]", lambda found: b"\\%03o" % found[0][0], encoded)
    return f"\"$(printf '{escaped.decode()}')\""
