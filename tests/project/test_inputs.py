import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgray.base.errors import UsageError
from cgray.cc import database, recipes
from cgray.toolchain.command_line import parse, split_launchers
from search.tune.units import distinct_endings


def test_arguments_are_sorted_by_what_they_affect():
    line = (
        "-O1 -g3 -D A=1 -isystem x.c -include pre.h -Wall -Wa,-alms=a.lst -Wa,--noexecstack -MMD "
        "-MF a.d -fno-common --specs=nano.specs -Xclang -include-pch -Xclang p.pch -mllvm -lto "
        "-x c++ -c a.c -x none b.S -o out.o -lm -Os"
    )
    command = parse(line.split(), Path())
    assert command.level == "-Os" and command.values("-o") == ["out.o"]
    assert command.words("code") == ("-Wa,--noexecstack", "-fno-common", "-mllvm", "-lto")
    assert command.words("search") == ("-D", "A=1", "-isystem", "x.c", "-include", "pre.h")
    assert [x[1:] for x in command.inputs()] == [("a.c", "c++"), ("b.S", None)]


@given(st.lists(st.text("-oxDIMFWl,=.c é\n", max_size=5)))
def test_parsing_keeps_every_word_in_order(words):
    kept = [word for argument in parse(words, Path()).arguments for word in argument.words]
    assert kept in (words, [*words, ""])


@pytest.mark.parametrize(
    ("line", "compiler"),
    [
        ("/usr/bin/ccache distcc g++-12 -c a.c", "g++-12"),
        ("env LANG=C sccache /opt/gcc -c a.c", "/opt/gcc"),
        ("/venv/bin/cgray-c++ -c a.c", "c++"),
        ("cgray-cc arm-none-eabi-gcc -c a.c", "arm-none-eabi-gcc"),
    ],
)
def test_launchers_are_looked_through(line, compiler):
    assert split_launchers(line.split()) == (compiler, ["-c", "a.c"])


def test_command_and_arguments_mean_the_same(tmp_path):
    (tmp_path / "build").mkdir()
    words = ["cc", '-DNAME="a, b é"', "-I../my inc", "-c", "../a b.c"]
    forms = [{"arguments": words}, {"command": shlex.join(words)}]
    path = tmp_path / "db.json"
    path.write_text(json.dumps([{"directory": "build", "file": "../a b.c"} | x for x in forms]))
    first, second = database.read(path)
    assert first == second and first.path == tmp_path / "a b.c"
    assert first.command.words("search") == tuple(words[1:3])


def entry(**fields):
    return json.dumps([{"directory": ".", "file": "a.c", "command": "cc -c a.c"} | fields])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "is empty"),
        ("", "is empty"),
        ("[{]", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("{}", "not a compilation database"),
        (entry(command=None), "Entry 1 .* no command or arguments"),
        (entry(command="cc 'a.c"), "No closing quotation"),
        (entry(arguments="cc a.c"), "list of strings"),
        (entry(directory="gone"), "gone, is missing"),
        (entry(file="b.c"), "does not compile its file, b.c"),
        (entry(command="cc @absent a.c"), "response file .*absent"),
        (entry(command="cc @loop a.c"), "over 64 response files"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_database_is_refused(tmp_path, text, message):
    (tmp_path / "loop").write_text("@loop")
    (tmp_path / "db.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        database.read(tmp_path / "db.json")


def test_mistakes_are_reported_before_any_search(shop, capsys):
    def refused(*args):
        assert shop.tune(*args) == 2 and not shop.run.exists()
        return capsys.readouterr().err

    assert "kit.h: No such file" in refused(shop.describe(["gcc"]))
    assert "'kit.h' file not found" in refused("src")
    assert "xtensa-gcc, which is not installed" in refused(shop.describe(["xtensa-gcc"]))
    assert "exclude=test matches no unit" in refused("src", "exclude=test")
    assert "Name what to tune" in refused()


def test_a_fingerprint_ignores_only_layout_place_and_time():
    def of(marker, file, *, data="/x/data", time="10:11:12", rest='puts("a  b"); x = y / z;'):
        text = f'# 1 "{marker}"\n\n  f("a/b", q / r, "{file}", "{data}", "{time}");\n{rest}\n'
        return recipes.fingerprint(text.encode(), [f'-DDATA="{data}"'])

    same = of("a.c", "a.c")
    assert of(r"/caf\303\251/a.c", "/café/a.c", data="/y/data", time="23:59:00") == same
    assert of("a.c", "other/a.c") != same
    assert of("a.c", "a.c", rest='puts("a b"); x = y / z;') != same


@given(st.sets(st.lists(st.sampled_from("ab"), min_size=1, max_size=4).map("/".join)))
def test_each_source_is_told_from_the_others_by_its_ending(names):
    paths = [Path("/", name) for name in names]
    endings = distinct_endings(paths)
    assert all(str(path).endswith(f"/{endings[path]}") for path in paths)
    assert all(
        not str(other).endswith(f"/{endings[path]}") or endings[path] == str(path)[1:]
        for path in paths
        for other in paths
        if other != path
    )
