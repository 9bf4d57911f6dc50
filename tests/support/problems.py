"""Text environments on problems that a test writes."""

import json
import tempfile
from pathlib import Path

import weblica


def written(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def env_on(family, row, **options):
    with tempfile.TemporaryDirectory() as folder:
        return weblica.make(f"{family}:{written(Path(folder, 'rows.jsonl'), row)}", **options)
