import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from search.tune.bisection import bisect

GCC = ["gcc", "-O2", "-Wall", "-Werror", "-Iinclude"]


def test_the_unit_at_fault_falls_back_and_the_rest_are_shipped(shop, command):
    shop.need("make")
    source = shop.root / "src/sum.c"
    # C leaves the order of arguments open, and the two compilers choose differently.
    source.write_text(
        "static int last;\nstatic int set(int x) { return last = x; }\n"
        "static int get(int x, int y) { return last + 0 * x * y; }\n"
        + source.read_text().replace("low = 1", "low = get(set(1), set(2))")
    )
    database = shop.describe(GCC, ["src/pack.c", "src/sum.c"])
    found = command("tune", database, "objective=instructions", "workers=0", "budget.evaluations=1")
    assert "src/sum.c: with clang, in " in found.stdout
    assert shop.tune(database, "objective=instructions", "compare=false", evaluations=20) == 0
    assert shop.units()["sum.c"]["recipe"]

    done = command("tune", "resume=true", "out=run", "workers=0", "check=make CC=cgray-cc test")
    assert "fallback src/sum.c: its winner failed the check" in done.stdout
    assert shop.units()["pack.c"]["recipe"] and "recipe" not in shop.units()["sum.c"]
    results = pd.read_parquet("run/results.parquet").set_index("benchmark")
    assert dict(results["validation"]) == {"src/pack.c": "passed", "src/sum.c": "unchecked"}
    assert results["ratio"]["src/sum.c"] == 1
    shop.sh("./kit-tests")
    assert command("validate", "run", "--workers=1").returncode == 0


def test_a_rejected_winner_is_restored_by_a_check_that_it_passes(shop, command):
    build = f"cgray-cc {' '.join(GCC)} -c src/calc.c"
    database = shop.describe(GCC, ["src/calc.c"])
    assert shop.tune(database, "objective=instructions", evaluations=40) == 0
    found, recipe = pd.read_parquet("run/results.parquet"), shop.units()["calc.c"]["recipe"]
    assert found["ratio"].item() > 1

    for check in (f"{build} && ! grep -q clang calc.o", ""):
        done = command("tune", "resume=true", "out=run", "workers=0", f"check={check}")
        assert "its winner failed the check" in done.stdout
        assert pd.read_parquet("run/results.parquet")["ratio"].item() == 1
        assert "recipe" not in shop.units()["calc.c"]
    assert command("tune", "resume=true", "out=run", "workers=0", f"check={build}").returncode == 0
    restored = pd.read_parquet("run/results.parquet")
    assert restored["validation"].item() == "passed" and shop.units()["calc.c"]["recipe"] == recipe
    same = ["ratio", "recipe", "best_cost", "object_file"]
    pd.testing.assert_frame_equal(restored[same], found[same])


def test_a_unit_that_the_checks_build_does_not_match_is_not_shipped(shop, capsys):
    with (shop.root / "src/sum.c").open("a") as file:
        file.write("int build(void) { return BUILD; }\n")
    database = shop.describe([*GCC, "-DBUILD=1"], ["src/pack.c", "src/sum.c"])
    check = f"check=cgray-cc {' '.join(GCC)} -DBUILD=$$ -c src/pack.c src/sum.c"
    assert shop.tune(database, "objective=instructions", check) == 0
    assert "src/sum.c: the check's build does not match" in capsys.readouterr().out
    shipped = pd.read_parquet("run/units.parquet").set_index("benchmark")["shipped"]
    assert dict(shipped) == {"src/pack.c": "recipe", "src/sum.c": "compiler"}


def test_a_resume_after_an_edit_is_refused_before_the_check_runs(shop, capsys):
    check = f"check=touch ran; cgray-cc {' '.join(GCC)} -c src/sum.c"
    assert shop.tune(shop.describe(GCC, ["src/sum.c"]), check) == 0
    (shop.root / "ran").unlink()
    with (shop.root / "include/kit.h").open("a") as file:
        file.write("extern int more;\n")
    assert shop.tune("resume=true") == 2 and not (shop.root / "ran").exists()
    assert "inputs of src/sum.c have changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("echo no board; exit 3", "untuned build: `echo no board; exit 3` exited with status 3"),
        ("gcc -Iinclude -c src/sum.c", "compiled none of the units through cgray-cc"),
        ("test -e sum.o || cgray-cc -O2 -Iinclude -c src/sum.c", "compiles src/sum.c only once"),
    ],
)
def test_a_check_that_can_prove_nothing_is_refused_before_any_search(shop, capsys, check, message):
    assert shop.tune(shop.describe(GCC, ["src/sum.c"]), f"check={check}") == 2
    assert message in capsys.readouterr().err
    assert not (shop.run / "run.json").exists()


def test_a_check_that_never_ends_is_stopped(shop, capsys):
    assert shop.tune("src/sum.c", "copt=-Iinclude", "check=sleep 1000", "check_seconds=0.3") == 2
    assert "ran for more than 0.3 s" in capsys.readouterr().err


@given(
    st.integers(0, 40), st.lists(st.sets(st.integers(0, 39), min_size=1, max_size=2), max_size=4)
)
def test_bisection_keeps_all_that_can_be_kept(count, spoilers):
    def passes(items):
        return not any(spoiler <= set(items) for spoiler in spoilers)

    good, faulty = bisect(range(count), passes, tries=200)
    assert sorted(good + faulty) == list(range(count))
    assert passes(good) and not any(passes([*good, item]) for item in faulty)


def test_bisection_is_logarithmic_and_stops_at_its_limit():
    trials = []

    def passes(items):
        trials.append(items)
        return 700 not in items

    assert bisect(range(1000), passes, tries=200)[1] == [700] and len(trials) <= 21
    trials.clear()
    assert bisect(range(1000), passes, tries=3) == (list(range(500)), []) and len(trials) == 3
