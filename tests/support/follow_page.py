"""`python follow_page.py PAGE.md` runs the page's `bash` and `python` blocks in order, in the current folder."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def blocks(page):
    return re.findall(r"(?ms)^```(bash|python)\n(.*?)^```", Path(page).read_text(encoding="utf-8"))


def in_shell(script):
    """As in one terminal: the folder and the variables carry over to the next block."""
    with tempfile.NamedTemporaryFile() as state:
        subprocess.run(["bash", "-euo", "pipefail", "-c", f"{script}\nenv -0 > {state.name}"], check=True)
        os.environ.update(entry.split("=", 1) for entry in state.read().decode().split("\0") if entry)
    os.chdir(os.environ["PWD"])


if __name__ == "__main__":
    sys.path[0] = ""
    for language, code in blocks(sys.argv[1]):
        if language == "bash":
            in_shell(code)
        else:
            exec(compile(code, sys.argv[1], "exec"), globals())
