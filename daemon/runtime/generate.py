"""Prints a runtime's table of layouts, measured in the headers of each of its installations.

    generate.py RUNTIME PREFIX...

It compiles RUNTIME/fields.in for both architectures, with the command that RUNTIME/headers.py gives
for each prefix, and reads the constants back. `make layouts` runs it.
"""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGETS = {"__x86_64__": "x86_64-linux-gnu", "__aarch64__": "aarch64-linux-gnu"}

# BITS finds a bit field by setting it in an otherwise empty structure.
PRELUDE = """
#define KEPT __attribute__((section("layout"), used))
#define FIELD(name, value) KEPT const unsigned field_##name = (value);
#define OFFSET(name, type, member) FIELD(name, __builtin_offsetof(type, member))
#define BITS(name, type, member) KEPT const type bits_##name = {.member = ~0};
"""

Fields = dict[str, int]


def run(*command: str | Path, text: str = "") -> bytes:
    return subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout


def find_bits(name: str, content: bytes) -> Fields:
    offset = next(at for at, byte in enumerate(content) if byte) // 4 * 4
    mask = int.from_bytes(content[offset : offset + 4], "little")
    return {f"{name}_offset": offset, f"{name}_mask": mask}


def measure(source: str, compiler: list[str], directory: Path) -> Fields:
    built = directory / "fields.o"
    run(*compiler, "-w", "-c", "-xc", "-", "-o", built, text=source)
    section = run("llvm-objcopy", "-O", "binary", "--only-section=layout", built, "-")
    fields: Fields = {}
    for line in run("llvm-nm", "--print-size", "--numeric-sort", built).decode().splitlines():
        words = line.split()
        kind, _, name = words[-1].partition("_")
        if kind not in ("field", "bits"):
            continue
        content = section[int(words[0], 16) :][: int(words[1], 16)]
        if kind == "bits":
            fields |= find_bits(name, content)
        else:
            fields[name] = int.from_bytes(content, "little")
    return fields


def format_row(title: str, fields: Fields) -> str:
    lines = [f"/* {title} */", "{"]
    for name, value in fields.items():
        word = f".{name} = {value:#x}," if value > 0xFFFF else f".{name} = {value},"
        if len(lines[-1]) + len(word) >= 99:
            lines.append(" ")
        lines[-1] += word if lines[-1] in ("{", " ") else " " + word
    return "\n".join(lines) + "},"


def main(runtime: str, prefixes: list[Path]) -> None:
    headers = importlib.import_module(f"{runtime}.headers")
    source = PRELUDE + (HERE / runtime / "fields.in").read_text()
    print("/* Written by `make layouts`, from fields.in. */")
    for macro, target in TARGETS.items():
        print(f"#ifdef {macro}")
        for prefix in prefixes:
            with tempfile.TemporaryDirectory() as directory:
                compiler = headers.compiler(prefix, target, Path(directory))
                print(format_row(prefix.name, measure(source, compiler, Path(directory))))
        print("#endif")


if __name__ == "__main__":
    main(sys.argv[1], [Path(word).absolute() for word in sys.argv[2:]])
