"""Where generate.py finds PHP's headers."""

from pathlib import Path


def compiler(prefix: Path, target: str, scratch: Path) -> list[str]:
    (header,) = prefix.glob("**/Zend/zend.h")
    top = header.parent.parent
    folders = [f"-I{top / part}" for part in (".", "main", "Zend", "TSRM")]
    return [f"{target}-gcc", "-D_GNU_SOURCE", *folders]
