import pytest

from cgray.checks.run import Reference, Verdict
from cgray.datasets.user_files import make_benchmark
from cgray.llvm.module import Module

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "time", "unistd"))


@pytest.fixture
def program(write):
    def program(body, **options):
        source = f"{HEADERS}int main(int argc, char **argv) {{ {body}; }}"
        return make_benchmark(write("a.c", source), **options)

    return program


def at_oz(benchmark):
    with Module(benchmark.bitcode) as module:
        module.run(benchmark.pipeline(["Oz"]), benchmark.target)
        return benchmark.to_object(module.bitcode())


@pytest.mark.parametrize(
    ("candidate", "note"),
    [
        ('puts("b"); fputs("x", fopen("out", "w"))', "its standard output changed"),
        ('puts("a"); fputs("y", fopen("out", "w"))', "its file out changed"),
        ('puts("a")', "its file out changed"),
        ('puts("a"); fputs("x", fopen("out", "w")); perror("")', "its standard error changed"),
        ('puts("a"); fputs("x", fopen("out", "w")); return 1', "exited with status 1"),
        ("abort()", "signal 6"),
        ("void absent(void); absent()", "no longer links"),
    ],
)
def test_any_change_of_behaviour_is_a_miscompile(program, candidate, note):
    original = program('puts("a"); fputs("x", fopen("out", "w"))', output_files=["out"])
    reference = Reference(original)
    verdict = reference.check(at_oz(program(candidate)))
    assert verdict.outcome == "miscompile"
    assert note in verdict.note
    assert reference.check(at_oz(original)) == Verdict("passed")


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ('printf("%d", getpid())', "its own standard output varies between runs"),
        ('printf("%ld", time(0))', "its own standard output varies between runs"),
        ("abort()", "the unoptimised program was ended by signal 6"),
        ("return 127", "as if it could not start"),
        ("void absent(void); absent()", "undefined symbol: absent"),
    ],
)
def test_a_program_that_gives_no_steady_answer_is_unchecked(program, body, note):
    benchmark = program(body)
    verdict = Reference(benchmark).check(at_oz(benchmark))
    assert verdict.outcome == "unchecked"
    assert note in verdict.note


def test_what_is_steady_in_a_varying_program_is_still_compared(program):
    reference = Reference(program('fprintf(stderr, "%d", getpid()); puts("a")'))
    assert reference.check(at_oz(program('puts("b")'))).outcome == "miscompile"


def test_a_library_and_a_foreign_program_are_unchecked(write):
    library = make_benchmark(write("a.c", "int f(void) { return 1; }"))
    assert Reference(library).check(b"") == Verdict("unchecked", "it has no main function")
    arm = make_benchmark(write("b.c", "int main() {}"), "--target=thumbv7em-none-eabi")
    assert "can't run code for thumbv7em" in Reference(arm).check(at_oz(arm)).note


def test_a_program_that_clang_itself_changes_is_unchecked(program):
    reference = Reference(program('puts("a")'))
    baseline = at_oz(program('puts("b")'))
    reference.trust_baseline(baseline)
    verdict = reference.check(baseline)
    assert verdict.outcome == "unchecked"
    assert "undefined behaviour" in verdict.note


@pytest.mark.parametrize(
    ("declaration", "libcxx"),
    [
        ("struct Text { Text(const char *s) { std::puts(s); } };", False),
        (
            "#include <string>\n"
            'struct Text { Text(std::string s) { std::puts(s.append("").c_str()); } };',
            True,
        ),
    ],
)
def test_static_constructors_run(write, program, declaration, libcxx):
    source = (
        f'#include <cstdio>\n{declaration}\nText t("early");\nint main() {{ std::puts("late"); }}'
    )
    benchmark = make_benchmark(write("a.cpp", source))
    assert benchmark.libcxx == libcxx
    benchmark.prepare_linker()
    reference = Reference(benchmark)
    assert reference.check(at_oz(benchmark)) == Verdict("passed")
    assert reference.check(at_oz(program('puts("early"); puts("late")'))) == Verdict("passed")
