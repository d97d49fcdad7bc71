"""What is noted about each database in tests/fixtures, to compare later versions with."""

import hashlib
import json

from support.harness import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
UNIT = "fixture.service"


def view_digest(client, view, columns, last):
    """Of the rows whose first column, an id, is at most `last`: later ones are new recordings'."""
    statement = f"SELECT {columns} FROM {view} WHERE {columns.split(',')[0]} <= {last}"
    rows = sorted(json.dumps(list(row.values())) for row in client.json("query", statement)["rows"])
    return f"{len(rows)} rows, {hashlib.sha256(''.join(rows).encode()).hexdigest()[:16]}"


def answer(client, command):
    """The lines of an export, or the JSON of another command."""
    if command.startswith("export"):
        return sorted(client.run(*command.split()).stdout.splitlines())
    return client.json(*command.split())
