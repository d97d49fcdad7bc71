"""Keeps the interpreter, its C modules and SQLite busy."""

import json
import re
import sqlite3
import zlib

database = sqlite3.connect(":memory:")
print("ready", flush=True)
while True:
    rows = database.execute(
        """
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50)
        SELECT i % 7, group_concat(hex(i)) FROM n GROUP BY 1 ORDER BY 2"""
    ).fetchall()
    text = re.sub(r"\d+", lambda match: match[0][::-1], json.dumps(sorted(rows, key=str)))
    zlib.decompress(zlib.compress(text.encode()))
