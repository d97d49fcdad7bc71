"""records.py ROUNDS: JSON, regular expressions, sorting and plain loops, for python3."""

import json
import re
import sys


def main(rounds):
    total = 0
    for turn in range(rounds):
        records = [
            {"id": i, "name": f"user{i * 7919 % 1009}", "tags": [turn, i % 7, str(i)]}
            for i in range(5000)
        ]
        text = json.dumps(records)
        total += len(re.findall(r"user\d*7\b", text))
        total += sum(len(r["name"]) for r in sorted(json.loads(text), key=lambda r: r["name"]))
    print(total)


main(int(sys.argv[1]))
