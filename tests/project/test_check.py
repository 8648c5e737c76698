import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from search.project.bisection import bisect

GCC = ["gcc", "-O2", "-Wall", "-Werror", "-Iinclude"]


def test_the_unit_at_fault_falls_back_and_the_rest_are_shipped(shop, command):
    shop.need("make")
    source = shop.root / "src/sum.c"
    source.write_text(
        "#ifdef __clang__\n#define SEED 2\n#else\n#define SEED 1\n#endif\n"
        + source.read_text().replace("low = 1", "low = SEED")
    )
    database = shop.describe(GCC, ["src/pack.c", "src/sum.c"])
    assert shop.tune(database, "objective=instructions", evaluations=20) == 0
    assert shop.units()["sum.c"]["recipe"]

    done = command("tune", "resume=true", "out=run", "workers=0", "check=make CC=cgray-cc test")
    assert "fallback src/sum.c: its winner failed the check" in done.stdout
    assert shop.units()["pack.c"]["recipe"] and "recipe" not in shop.units()["sum.c"]
    results = pd.read_parquet("run/results.parquet").set_index("benchmark")
    assert dict(results["validation"]) == {"src/pack.c": "passed", "src/sum.c": "unchecked"}
    assert results["ratio"]["src/sum.c"] == 1
    shop.sh("./kit-tests")
    assert command("validate", "run", "--workers=1").returncode == 0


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
    assert "ran for more than check_seconds=0.3" in capsys.readouterr().err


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
