import pickle
import shutil
import subprocess
from pathlib import Path

import pytest

from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.toolchain import clang, command_line, linker, zig
from cgray.toolchain.execution import Execution, execute
from cgray.toolchain.objects import sizes


def build(source, *flags):
    text = clang.preprocess(Path("a.c"), "c", flags, "Oz", text=source.encode())
    return clang.to_object(clang.to_bitcode("a.c", text, "c", flags, "Oz"), flags, "Oz")


def test_a_projects_level_and_debug_flags_do_not_change_the_baseline():
    source = "int f(int x) { return x / 7; }"
    assert build(source, "-O0", "-g", "-flto") == build(source)
    assert clang.pipelines(("-O2",)) == clang.pipelines(())
    assert "slp-vectorizer" in clang.pipelines(())["Oz"]


def test_the_target_follows_the_flags():
    target = clang.target(("--target=thumbv7em-none-eabi", "-mcpu=cortex-m4"), "Oz")
    assert (target.triple[:9], target.cpu, target.relocation) == (
        "thumbv7em",
        "cortex-m4",
        "static",
    )


def test_an_unknown_flag_is_named():
    with pytest.raises(CompileError, match="-fno-such-thing"):
        build("int n;", "-fno-such-thing")


def test_flags_are_split_between_the_compiler_and_the_linker():
    flags = [
        "-DA",
        "-lz",
        "-L",
        "lib",
        "-mllvm",
        "-licm-versioning-max-depth-threshold=1",
        "-Wl,-s",
    ]
    linking = ("-lz", f"-L{Path.cwd()}/lib", "-Wl,-s")
    assert command_line.split_link_flags(flags) == (("-DA", *flags[4:6]), linking)


@pytest.mark.skipif(not shutil.which("size"), reason="needs binutils' size")
def test_sizes_are_those_that_size_prints(tmp_path):
    code = build('int zeros[99], data[5] = {1}; const char *f(void) { return "constant"; }')
    (tmp_path / "a.o").write_bytes(code)
    printed = subprocess.check_output(["size", tmp_path / "a.o"], text=True).splitlines()[1]
    assert sizes(code) == tuple(map(int, printed.split()[:2]))


def test_a_program_links_with_no_system_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    source = """
        #include <math.h>
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        __attribute__((constructor)) static void first(void) { printf("1"); }
        static void *second(void *none) { printf("2"); return none; }
        static void third(void) { printf("3"); }
        __attribute__((destructor)) static void fourth(void) { printf("4"); }
        int main(int argc, char **argv) {
            pthread_t thread;
            atexit(third);
            pthread_create(&thread, 0, second, 0);
            pthread_join(thread, 0);
            return exp(argc) + ((__int128)argc << 70) / ((__int128)argc << 68);
        }"""
    seen = execute(linker.link(build(source), ["-lm", "-pthread"]), Execution(), 60)
    assert (seen.status, seen.streams["standard output"]) == (6, digest(b"1234"))


def test_a_users_shared_library_is_found_at_run_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("five.o").write_bytes(build("int five(void) { return 5; }", "-fPIC"))
    zig.run(["ld.lld", "-shared", "five.o", "-o", "libfive.so"], doing="link")
    code = build("int five(void); int main(void) { return five(); }")
    assert execute(linker.link(code, ["-L.", "-lfive"]), Execution(), 60).status == 5


@pytest.mark.skipif(not Path("/usr/include/zlib.h").exists(), reason="needs zlib's headers")
def test_an_installed_library_is_linked():
    code = build("#include <zlib.h>\nint main(void) { return zlibVersion()[0]; }")
    assert execute(linker.link(code, ["-lz"]), Execution(), 60).status == ord("1")
    with pytest.raises(CompileError, match="undefined symbol: zlibVersion"):
        linker.link(code)


def test_a_compile_error_keeps_its_reason_across_processes():
    with pytest.raises(CompileError) as caught:
        clang.to_bitcode("a.c", b"int f(void) { return missing; }", "c", (), "Oz")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert copy.reason == "use of undeclared identifier 'missing'"
    assert str(copy) == str(caught.value) and str(copy).startswith("Could not compile a.c:\n")
    assert str(CompileError("no luck")) == CompileError("no luck").reason == "no luck"
