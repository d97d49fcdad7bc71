"""Names, lines and inlined frames, whatever built the program, against llvm-symbolizer's."""

import functools
import re
import shutil

import pytest

from support.harness import NOBODY, WORKLOADS, as_user, build, new_directory
from support.programs import rust_words
from support.symbolizer import addresses_in, differences, functions, ours, output, theirs

SOURCES = [WORKLOADS / "lines" / name for name in ("first.cc", "second.cc")]
LINKERS = ("bfd", "gold", "lld", "mold")
GC = "-ffunction-sections -Wl,--gc-sections"


def marked(source, name):
    lines = source.read_text().split("\n")
    return next(number for number, line in enumerate(lines, 1) if f"mark: {name} " in line)


def compile_in(directory, compiler, flags):
    output(compiler, "-std=c++17", "-O2", "-fPIE", "-c", *flags, *SOURCES, cwd=directory)
    return [directory / f"{source.stem}.o" for source in SOURCES]


@functools.cache
def objects(compiler, *flags):
    return compile_in(new_directory(), compiler, flags)


def link(command, *more, directory=None):
    """`command` is a compiler and its flags. With `directory`, it is all built afresh there."""
    compiler, *flags = command.split()
    to_compile = [flag for flag in flags if not flag.startswith(("-Wl,", "-fuse-ld"))]
    inputs = (
        compile_in(directory, compiler, to_compile) if directory else objects(compiler, *to_compile)
    )
    program = (directory or new_directory()) / "program"
    output(compiler, "-O2", "-o", program, *inputs, *flags, *more, cwd=program.parent)
    return program


def own_functions(program):
    return [each for each in functions(program) if re.match("_Z|main", each.name)]


def expected_for(program, reference=None):
    """
    What llvm-symbolizer says of the same bytes of the same functions in `reference`. It too can
    take discarded code for real, so it is shown the same objects linked far from address 0.
    """
    reference = reference or program
    there = {each.name: each for each in own_functions(reference)}
    pairs = {}
    for each in own_functions(program):
        assert each.size == there[each.name].size
        shift = there[each.name].address - each.address
        pairs.update((address, address + shift) for address in addresses_in([each], 300))
    answers = theirs(reference, sorted(set(pairs.values())))
    expected = {address: answers[pairs[address]] for address in sorted(pairs)}
    assert sum(len(places) > 1 and places[0].line > 0 for places in expected.values()) > 100
    return expected


def check(client, program, expected):
    found = ours(client, program, list(expected))
    assert differences(found, expected)[:3] == []


def check_build(client, command):
    program = link(command)
    check(client, program, expected_for(program, link(command, "-no-pie")))


@pytest.mark.parametrize("linker", LINKERS)
def test_discarded_code_lends_no_lines_to_a_spinner(daemon, linker):
    source = WORKLOADS / "discarded.c"
    daemon.record("--", build(source.name, "-g", *GC.split(), f"-fuse-ld={linker}"))
    rows = daemon.rows("--by", "line")
    assert [name for name in rows if name.endswith(":9999")] == []
    assert rows[f"{source}:{marked(source, 'spinner')}"]["samples"] > 25


@pytest.mark.parametrize(
    "command",
    [
        f"g++ -g {GC} -fuse-ld=bfd",
        "g++ -gdwarf-4 -Wl,--gc-sections -fuse-ld=gold",
        f"clang++ -g {GC} -fuse-ld=lld",
        "g++ -g -gsplit-dwarf",
    ],
)
def test_every_address_is_as_llvm_symbolizer_has_it(daemon, command):
    check_build(daemon, command)


@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        "g++ -g",
        "g++ -gdwarf-4 -gsplit-dwarf -ffunction-sections",
        "clang++ -g -gsplit-dwarf",
        "clang++ -gdwarf-4",
        "clang++ -gline-tables-only",
    ],
)
def test_with_each_linker(daemon, command):
    for linker in LINKERS:
        check_build(daemon, f"{command} -Wl,--gc-sections -fuse-ld={linker}")


@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        "g++ -g -flto",
        "g++ -g1",
        "g++ -gdwarf-2",
        "g++ -g -gdwarf64",
        "g++ -g -fdebug-types-section -gsplit-dwarf -gz",
        "g++ -g -gsplit-dwarf -gz=zlib-gnu",
        "clang++ -g -flto=thin -fuse-ld=lld",
        "clang++ -g -gsplit-dwarf=single -ffunction-sections",
        "clang++ -gdwarf-4 -gsplit-dwarf -fsplit-dwarf-inlining",
    ],
)
def test_with_other_options(daemon, command):
    program = link(command, "-no-pie")
    check(daemon, program, expected_for(program))


@pytest.mark.parametrize(
    "command, packer",
    [
        ("g++ -gdwarf-4", "dwp"),
        pytest.param("clang++ -gdwarf-5", "llvm-dwp", marks=pytest.mark.long),
    ],
)
def test_split_dwarf_is_found_in_a_package_and_after_a_move(daemon, directory, command, packer):
    program = link(f"{command} -gsplit-dwarf", directory=directory)
    expected = expected_for(program, link(f"{command} -gsplit-dwarf", "-no-pie"))
    packed = shutil.copy(program, new_directory() / "program")
    output(packer, "-o", f"{packed}.dwp", *directory.glob("*.dwo"))
    moved = directory.rename(new_directory() / "moved") / "program"
    check(daemon, packed, expected)
    check(daemon, moved, expected)


def inlined_names(client, program):
    found = ours(client, program, addresses_in(own_functions(program), 300))
    return {place.function for places in found.values() for place in places[:-1]}


def test_a_dwo_file_of_another_build_is_refused_and_the_right_one_taken_later(daemon, directory):
    program = link("g++ -g -gsplit-dwarf", directory=directory)
    for other in objects("g++", "-gdwarf-4", "-gsplit-dwarf"):
        own = directory / f"{other.stem}.dwo"
        own.rename(f"{own}.kept")
        shutil.copy(other.with_suffix(".dwo"), own)
    assert inlined_names(daemon, program) == set()
    for kept in directory.glob("*.kept"):
        kept.rename(kept.with_suffix(""))
    assert "mix<long>(long)" in inlined_names(daemon, program)


@pytest.mark.root
def test_a_dwo_file_is_opened_with_the_rights_of_the_programs_user(daemon, directory):
    command = ["gcc", "-O2", "-g", "-gsplit-dwarf", "-o", "inlined", WORKLOADS / "inlined.c"]
    output(*command, cwd=directory)
    for mode, is_named in ((0o600, False), (0o644, True)):
        (directory / "inlined.dwo").chmod(mode)
        daemon.record("--", *as_user(NOBODY), directory / "inlined")
        assert "outer" in daemon.rows() and ("innermost" in daemon.rows()) == is_named


@pytest.mark.parametrize(
    "flags",
    [
        f"-g {GC}",
        *(
            pytest.param(flags, marks=pytest.mark.long)
            for flags in ("-g -flto", "-gdwarf-4 -gsplit-dwarf", "-g -fdebug-types-section")
        ),
    ],
)
def test_private_inlined_functions_are_named_as_their_symbols_would_be(daemon, flags):
    called = objects("g++", "-O0", "-Dalways_inline=noinline")[0]
    private = re.findall(r"^\w+ t (?:void )?(.*)", output("nm", "--demangle", called), re.M)
    symbols = {name for name in private if not re.search("lambda|complain", name)}
    assert {f"(anonymous namespace)::{it}::step(long)" for it in ("Parser", "Printer")} < symbols
    names = inlined_names(daemon, link(f"g++ {flags}"))
    lambdas = {name for name in names if "lambda" in name}
    assert names - lambdas - {"mix<long>(long)", "mix<int>(int)", "second(long)"} == symbols
    shape = r"first\(long\)::\{lambda at \d+:\d+\}::operator\(\)\(int\) const"
    assert len(lambdas) == 2 and all(re.fullmatch(shape, name) for name in lambdas)


@pytest.mark.long
@pytest.mark.parametrize("form", [[], ["--dwarf-5"]])
def test_dwz_changes_no_name_and_no_line(daemon, form):
    program = link("g++ -g")
    addresses = addresses_in(own_functions(program), 300)
    shrunk, twin = (shutil.copy(program, program.with_name(name)) for name in ("shrunk", "twin"))
    output("dwz", *form, "-m", program.with_name("common"), shrunk, twin)
    assert ours(daemon, shrunk, addresses) == ours(daemon, program, addresses)


@pytest.mark.parametrize(
    "linker", ["lld", *(pytest.param(it, marks=pytest.mark.long) for it in ("gold", "mold"))]
)
def test_folded_functions_have_the_name_and_the_lines_of_one_of_them(daemon, linker):
    program = link(f"clang++ -g {GC} -Wl,--icf=all -fuse-ld={linker}")
    twins = [each for each in own_functions(program) if "twin" in each.name]
    assert len({each.address for each in twins}) == 1
    found = [places[-1] for places in ours(daemon, program, addresses_in(twins, 300)).values()]
    [name] = {place.function for place in found}
    line = marked(SOURCES[1], name.removesuffix("(long)"))
    assert line in {place.line for place in found} <= {0, line - 2, line - 1, line}


@pytest.mark.long
def test_rust(daemon):
    program = rust_words()
    addresses = addresses_in(functions(program), 2)
    expected = theirs(program, addresses)
    assert sum(len(places) > 2 for places in expected.values()) > 300
    found = ours(daemon, program, addresses)
    assert differences(found, expected, aliases=True)[:3] == []


@pytest.mark.long
def test_the_c_library_with_its_debug_file(daemon):
    library = output("realpath", output("gcc", "-print-file-name=libc.so.6").strip()).strip()
    addresses = addresses_in(functions(library, "--dynamic"), 2)
    expected = theirs(library, addresses)
    assert sum(len(places) > 1 for places in expected.values()) > 300
    found = ours(daemon, library, addresses)
    assert differences(found, expected, aliases=True)[:3] == []
