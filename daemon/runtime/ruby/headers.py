"""Where generate.py finds Ruby's internal headers.

Up to 3.2 an installation has them, preprocessed into one for the sake of MJIT. For later versions
they come from the source, which lies beside the installation, and only the configuration from that.
"""

import re
from pathlib import Path

HEADERS = (
    "internal.h vm_core.h iseq.h method.h ractor_core.h symbol.h internal/class.h internal/imemo.h"
)


def adapt_mjit_header(text: str, target: str) -> str:
    # It was preprocessed for x86-64. Of what is measured, only a mutex has another size on arm64.
    if target.startswith("aarch64"):
        text = re.sub(r"__size\[40\](;[^}]*} pthread_mutex_t)", r"__size[48]\1", text)
    return text


def compiler(prefix: Path, target: str, scratch: Path) -> list[str]:
    combined = scratch / "ruby_internals.h"
    (folder,) = prefix.glob("include/ruby-3.*")
    common = [f"-I{scratch}", f"-DMINOR={folder.name.split('.')[1]}"]
    for header in folder.glob("*/rb_mjit_min_header-*.h"):
        combined.write_text(adapt_mjit_header(header.read_text(), target))
        return ["x86_64-linux-gnu-gcc", *common]
    combined.write_text("".join(f'#include "{name}"\n' for name in HEADERS.split()))
    (configuration,) = folder.glob("*/ruby/config.h")
    source = prefix.with_name(f"{prefix.name}-source")
    folders = [f"-I{path}" for path in (source, source / "include", configuration.parents[1])]
    return [f"{target}-gcc", *common, *folders]
