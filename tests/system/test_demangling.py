"""Mangled and long names, from the symbol table to each view. c++filt is the judge."""

import re
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest

from support.harness import WORKLOADS, build, environment

TAG = r" \[#[0-9a-f]{12}\]"

# Each with c++filt's name for its language.
MANGLED = {
    "_ZN4mill5grindEi": "gnu-v3",
    "_ZNK4mill5Stone4turnEv.llvm.123456": "gnu-v3",
    "_ZN4mill4sift17h0123456789abcdefE": "rust",
    "_ZN4mill4pour17h0123456789abcdefE.llvm.9876543210": "rust",
    "_RNvCs1234_4mill5weigh": "rust",
    "_RINvCs1234_4mill4packhEB2_.llvm.9876543210": "rust",
    "_D4mill5grindFiZv": "dlang",
    "_D4mill__T4siftTiZQiFNaNbiZv": "dlang",
    "_Dmain": "dlang",
}
DECODED = {
    "_D4mill4bakeFZv.part.0": "mill.bake() [clone .part.0]",
    "camlMill__grind_271": "Mill.grind_271",
    "camlMill.$3e$3e$3d_12": "Mill.>>=_12",
    "_ZN4java4lang6String6charAtEJwi": "java.lang.String.charAt(int)",
    "Lorg/mill/Stone;turn([[ILjava/lang/String;Z)V": (
        "org.mill.Stone.turn(int[][], java.lang.String, boolean)"
    ),
}
PLAIN = ["uv__run", "mill__grind", "camlCase", "_Dump", "_RC4_init", "_Zero", "_ada_boost", "i"]


def cxxfilt(symbol, style="gnu-v3"):
    command = ["c++filt", "--no-verbose", "--no-recurse-limit", "--format", style, symbol]
    name = subprocess.check_output(command, text=True).strip()
    assert name != symbol
    return name


def symbols_of(program, part):
    words = subprocess.check_output(["nm", program], text=True).split()
    return [word for word in words if part in word]


def renamed(directory, symbols):
    """A command that spins in a function of each of these names."""
    changes = [f"--redefine-sym=spin_{i:02}={symbol}" for i, symbol in enumerate(symbols)]
    subprocess.run(["objcopy", *changes, build("symbols.c"), directory / "program"], check=True)
    return directory / "program", len(symbols)


def callees(daemon, function):
    """As annotate names them, which reads the program by itself."""
    [part] = daemon.json("annotate", function)["rows"]
    return {row.get("callee") for row in part["instructions"]}


def found_by(daemon, typed):
    [name] = [
        row["name"]
        for row in daemon.json("report", "--callers", typed)["rows"]
        if row["level"] == 1
    ]
    return name


def names_with(daemon, part):
    return sorted(name for name in daemon.rows("--limit", "0") if part in name)


def huge_names():
    return build("huge_names.cc")


def test_each_language_is_decoded_and_c_is_left_alone(daemon, directory):
    names = {symbol: cxxfilt(symbol, style) for symbol, style in MANGLED.items()}
    names |= DECODED | {symbol: symbol for symbol in PLAIN}
    daemon.record("--", *renamed(directory, names))
    assert set(names.values()) - daemon.rows("--limit", "0").keys() == set()
    assert set(names.values()) - callees(daemon, "main") == set()
    assert found_by(daemon, "mill.grind") == "mill.grind(int)"


def test_a_long_symbol_is_decoded_whole(daemon):
    symbol = min(symbols_of(huge_names(), "a_column_of_the_table"))
    assert len(symbol) > 1024
    daemon.record("--", huge_names(), "wide")
    assert cxxfilt(symbol) in daemon.rows()
    assert cxxfilt(symbol) in callees(daemon, "main")


def check_apart(daemon, names):
    """Each is a row of its own in every view, and is found by what any of them shows."""
    assert all(len(name) < 1000 and re.search(f"{TAG}$", name) for name in names)
    assert set(names) <= callees(daemon, "main")
    assert set(names) <= {row["name"] for row in daemon.json("report", "--tree")["rows"]}
    assert set(names) <= {frame for frames, _ in daemon.stacks() for frame in frames}
    assert set(names) <= {name for (name,) in daemon.sql("SELECT function FROM frames")}
    svg = ElementTree.fromstring(daemon.run("export", "--format", "svg").stdout)
    assert set(names) <= {title.text.split("\n")[0] for title in svg.findall(".//{*}title")}

    table = daemon.run("report", env=environment(COLUMNS="80")).stdout
    for name in names:
        [shown] = [line.split("  ")[-1] for line in table.splitlines() if name[-15:] in line]
        for typed in (name, shown):
            assert found_by(daemon, typed) == name
        assert [part["function"] for part in daemon.json("annotate", shown)["rows"]] == [name]


def test_long_names_stay_apart_and_keep_their_own(daemon):
    daemon.record("--", huge_names(), "long")
    names = names_with(daemon, "Row<")
    methods = [re.sub(TAG, "", name).rpartition("::")[2] for name in names]
    assert methods == [f"{verb}(long)" for verb in "insert remove remove select update".split()]
    check_apart(daemon, names)

    [symbol] = symbols_of(huge_names(), "EiEE6select")
    assert len(cxxfilt(symbol)) > 4096
    for typed in ("select", "Row::select", "*::select(long)", cxxfilt(symbol)):
        assert found_by(daemon, typed) == names[3]
        assert daemon.json("annotate", typed)["rows"][0]["function"] == names[3]


def test_a_name_of_gigabytes_is_never_spelled_out(daemon):
    daemon.record("--", huge_names(), "deep")
    names = names_with(daemon, "Row<")
    assert [re.sub(TAG, "", name) for name in names] == ["Row<..>::insert(long)"] * 2
    check_apart(daemon, names)


def test_long_plain_names_stay_apart(daemon, directory):
    symbols = [f"start_{'é' * 2000}{middle}{'x' * 4000}_end" for middle in "ab"]
    daemon.record("--", *renamed(directory, symbols))
    names = names_with(daemon, "start_é")
    assert [bool(re.fullmatch(rf"start_é+\.\.x+_end{TAG}", name)) for name in names] == [True] * 2
    check_apart(daemon, names)


def test_names_that_a_narrow_table_would_show_alike_get_tags(daemon, directory):
    symbols = [f"_ZN5TableI60{'k' * 60}{last}E4scanEv" for last in "il"]
    daemon.record("--", *renamed(directory, symbols))
    table = daemon.run("report", env=environment(COLUMNS="80")).stdout
    shown = re.findall(rf"Table<\.\.>::scan\(\){TAG}", table)
    found = [found_by(daemon, typed) for typed in shown]
    assert sorted(found) == sorted(map(cxxfilt, symbols))


@pytest.mark.long
def test_rust_with_v0_symbols(daemon, directory):
    program = directory / "nested"
    flags = ["-O", "-C", "symbol-mangling-version=v0", "-Z", "merge-functions=disabled"]
    command = ["rustc", *flags, "-o", program, WORKLOADS / "nested.rs"]
    subprocess.run(command, check=True, env=environment(RUSTC_BOOTSTRAP="1"))
    daemon.record("--", program)
    large, small = sorted(names_with(daemon, "::grind"), key=lambda name: "[#" not in name)
    assert small == cxxfilt(min(symbols_of(program, "5grind"), key=len), "rust")
    assert re.fullmatch(rf"<nested::Pair<.*> as nested::Work>::grind{TAG}", large)


@pytest.mark.long
@pytest.mark.parametrize("strip", [[], ["-Wl,--discard-all"]], ids=["whole", "globals"])
def test_ada_is_decoded_and_c_beside_it_is_not(daemon, directory, strip):
    oven = build("ada/oven.c", "-c")
    command = ["gnatmake", "-q", WORKLOADS / "ada/baker.adb", "-largs", oven, *strip]
    subprocess.run(command, check=True, cwd=directory)
    daemon.record("--", directory / "baker")
    assert cxxfilt("mill__grind", "gnat") == "mill.grind"
    stacks = daemon.stacks()
    assert stacks.through("baker", "mill.grind") and stacks.through("baker", "oven__heat")
    assert {"mill.grind", "oven__heat"} <= callees(daemon, "baker")
