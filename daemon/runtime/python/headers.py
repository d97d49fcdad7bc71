"""Where generate.py finds CPython's headers. The internal ones come with every installation."""

from pathlib import Path


def compiler(prefix: Path, target: str, scratch: Path) -> list[str]:
    (header,) = prefix.glob("include/python3*/Python.h")
    return [f"{target}-gcc", f"-I{header.parent}", f"-I{header.parent}/internal"]
