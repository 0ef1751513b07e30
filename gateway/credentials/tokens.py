"""Bearer tokens, and the files that hold them."""

import os
import re
from pathlib import Path

from gateway.config.files import Files


def parse_token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise ValueError("expected one token on one line, and nothing else")
    return text.strip()


def read_token(path: Path, files: Files) -> str:
    """Raises ValueError."""
    try:
        return files.load(parse_token, path)
    except ValueError:
        if os.path.lexists(path):
            raise
    # Not repeated: a token can look like any file name.
    raise ValueError("there is no such file; give the path of the token's file, not the token")
