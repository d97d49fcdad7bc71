"""What pmcd and llvm-symbolizer each say about chosen addresses of a program."""

import collections
import json
import os
import random
import re
import subprocess

from support.harness import build

# Lists of these are innermost first.
Place = collections.namedtuple("Place", "function file line")
Symbol = collections.namedtuple("Symbol", "name address size")


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def functions(program, *flags):
    lines = output("nm", "--print-size", "--defined-only", *flags, program).splitlines()
    found = (re.fullmatch(r"(\w+) (\w+) [tTwW] (.*)", line) for line in lines)
    return [Symbol(match[3], int(match[1], 16), int(match[2], 16)) for match in found if match]


def addresses_in(symbols, most):
    """Every byte of each function, or as many as `most` of a large one."""
    generator = random.Random(1)
    return sorted(
        {
            address + at
            for _, address, size in symbols
            for at in generator.sample(range(size), min(size, most))
        }
    )


def code_bias(program):
    """What an address in its code exceeds the offset in the file by."""
    offset, address = re.search(
        r"LOAD +(\w+) (\w+) .* R E ", output("readelf", "-lW", program)
    ).groups()
    return int(address, 16) - int(offset, 16)


def place(function, file, line):
    """The two join a relative path to a relative build directory in different ways."""
    tidy = os.path.normpath if file and os.path.isabs(file) else os.path.basename
    return Place(function, tidy(file) if file and line else None, line or 0)


def ours(client, program, addresses):
    """Each address's places, from a recording in which it is a caller."""
    bias = code_bias(program)
    visit = build("lines/visit.c", "-fno-omit-frame-pointer")
    client.record(
        *("-e", "page-faults:u", "-c", 1, "--call-graph", "fp", "--", visit),
        input=" ".join([str(program), *(str(address - bias) for address in addresses)]) + "\n",
    )
    rows = client.sql(
        """SELECT address, inlined, function, file, line FROM frames WHERE module = ?
           AND stack_id IN (SELECT stack_id FROM samples
                            WHERE recording_id = (SELECT max(id) FROM recordings))
           ORDER BY stack_id, depth""",
        os.path.basename(program),
    )
    found = {}
    for offset, inlined, *its_place in rows:
        found[offset + bias] = [place(*its_place), *(found[offset + bias] if inlined else [])]
    return {address: found[address] for address in addresses}


def theirs(program, addresses, *flags):
    """With the functions' short names."""
    lines = output(
        *("llvm-symbolizer", "--output-style=JSON", "--functions=short", f"--obj={program}"),
        *flags,
        input="".join(f"{address:#x}\n" for address in addresses),
        stderr=subprocess.DEVNULL,
    ).splitlines()
    return {
        address: [
            place(each["FunctionName"], each["FileName"], each["Line"])
            for each in json.loads(line)["Symbol"]
        ]
        for address, line in zip(addresses, lines, strict=True)
    }


def is_called(name, short):
    """Whether a whole name is that of a function with this short one, templates aside."""
    own = re.match(r"operator\W+?(?=<\w|<\(|$)|[^<]*", short)[0].strip()
    own = re.sub(r"\{closure#\d+\}", "{{closure}}", own)
    return not own or bool(re.search(rf"(^|::| ){re.escape(own)}( ?[<(.[{{]|::<|$)", name))


def differences(found, expected, aliases=False):
    """With `aliases`, the symbol of the function that is not inlined may be any."""

    def agree(mine, reference):
        named = list(zip(mine, reference))[: -1 if aliases else None]
        return [each[1:] for each in mine] == [each[1:] for each in reference] and all(
            is_called(one.function, other.function) for one, other in named
        )

    return [
        (hex(address), found[address], reference)
        for address, reference in expected.items()
        if not agree(found[address], reference)
    ]
