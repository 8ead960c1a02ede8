"""Builds programs of this checkout."""

import json
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def build(kind: str, name: str) -> Path:
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", kind, name]
    output = subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE, text=True).stdout
    messages = map(json.loads, output.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))
