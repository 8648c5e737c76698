"""Contributions and validation, on a real run whose source is gone and whose folder has moved."""

import json
import platform
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cgray
from cgray.base.errors import UsageError
from cgray.compilers.recipe import Recipe
from search.cli.validate import main
from search.results import ResultsWarning, contributions, failures, load, validate
from search.store import schema
from search.sweep import sweep


def test_contributions_agree_with_the_environment(real_run, stored):
    run = load(real_run)
    winner, table = run.results.iloc[0], contributions(run)
    assert winner["ratio"] > 1
    assert list(table["pass"]) == list(winner["actions"])
    assert set(table["cost"]) == {winner["best_cost"]}
    with cgray.make(benchmark=stored.with_name("words.c")) as env:
        for row in table.itertuples():
            env.reset()
            env.multistep([env.action_space[x] for x in table["pass"].drop(row.position)])
            assert row.contribution == env.observation["IrInstructionCount"] - row.cost > 0


def test_contributions_of_choices_that_are_not_passes(edited_run):
    recipe = Recipe(("mem2reg",), functions=(("count", ("simplifycfg",)),), codegen=("outline",))
    folder, row = edited_run(recipe=recipe.to_json())
    with pytest.warns(ResultsWarning, match=r"costs \d+ here, not"):
        table = contributions(load(folder), seed=row["seed"])
    assert list(zip(table["pass"], table["contribution"] > 0, strict=True)) == [
        ("mem2reg", True),
        ("(passes for single functions)", True),
        ("(codegen outline)", False),
    ]


def test_contributions_of_a_timed_winner_are_in_seconds(edited_run):
    folder, row = edited_run(objective="runtime")
    table = contributions(load(folder), seed=row["seed"])
    assert list(table["status"]) == ["ok"] * len(row["actions"])
    # A count of instructions would be whole.
    assert (table[["cost", "cost_without"]] % 1 > 0).all(axis=None)


def test_contributions_of_a_search_that_is_not_there(real_run):
    with pytest.raises(UsageError, match=r"Unknown seed '5'.*Finished: 0, 1"):
        contributions(load(real_run), seed=5)


def test_a_real_failure_is_counted(real_run):
    (row,) = failures(load(real_run), "pass").to_numpy().tolist()
    assert row == ["module(internalize,globaldce)", "invalid", 2, 2, 1]


def test_a_moved_run_validates(real_run, capsys):
    assert main([str(real_run), "--strict"]) == 0
    assert capsys.readouterr().out == "2 winners: 2 passed, 0 replayed but unchecked, 0 failed.\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it was made for x86-64")
@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("stored/format-*")), ids=lambda x: x.name
)
def test_a_run_of_an_earlier_release_validates(stored):
    assert "failed" not in set(validate(load(stored))["outcome"])


def test_a_failure_is_printed_and_sets_the_exit_status(edited_run, capsys):
    folder, row = edited_run(best_bytes=1)
    assert main([str(folder)]) == 1
    first, last = capsys.readouterr().out.splitlines()
    assert first.startswith(f"FAILED: {row['benchmark']}")
    assert first.endswith(f"{row['seed']}: best_bytes is {row['best_bytes']}, not the recorded 1")
    assert last == "2 winners: 1 passed, 0 replayed but unchecked, 1 failed."


def test_each_kind_of_wrong_claim_is_caught(edited_run):
    folder, row = edited_run()
    (folder / "other.o").write_bytes((folder / row["baseline_object_file"]).read_bytes())
    (folder.parent / "outside.o").write_bytes((folder / row["object_file"]).read_bytes())

    def recipe(*actions, version=1):
        return {"recipe": json.dumps({"version": version, "actions": actions})}

    wrong = {
        "best_cost is": {"best_cost": 3.0},
        "baseline_cost is": {"baseline_cost": 900.0},
        "initial_instructions is": {"initial_instructions": 1},
        "does not follow from": {"ratio": 2.0},
        "pipeline is not the recipe's": {"pipeline": "function(sroa)"},
        "other.o is not what the replay gives": {"object_file": "other.o"},
        "gone.bc is missing": {"best_file": "gone.bc"},
        "lies outside": {"object_file": "../outside.o"},
        "invalid: it no longer has": recipe("module(internalize)"),
        "invalid: Unknown pass": recipe("no-such-pass"),
        "Upgrade cgray": recipe("Oz", version=99),
        "is damaged": {"recipe": "{"},
    }
    rows = [row | values | {"seed": seed} for seed, values in enumerate([*wrong.values(), {}])]
    pq.write_table(pa.Table.from_pylist(rows, schema.RESULT_SCHEMA), folder / schema.RESULTS)
    table = validate(load(folder))
    assert list(table["outcome"]) == ["failed"] * len(wrong) + ["passed"]
    for expected, note in zip(wrong, table["note"][:-1], strict=True):
        assert expected in note


def test_damaged_input_and_another_llvm_are_named(edited_run):
    folder, row = edited_run()
    (folder / row["input_file"]).write_bytes(b"BC\xc0\xde and no more")
    manifest = json.loads((folder / "run.json").read_text())
    manifest["versions"]["llvm"] = "21.0.0"
    (folder / "run.json").write_text(json.dumps(manifest))
    with pytest.warns(ResultsWarning, match=r"made with llvm 21\.0\.0"):
        assert set(validate(load(folder))["outcome"]) == {"failed"}
    shutil.rmtree(folder / "artifacts")
    with pytest.warns(ResultsWarning):
        assert validate(load(folder))["note"].str.endswith("input.bc is missing.").all()


def test_a_library_without_types_is_replayed_but_unchecked(tmp_path, capsys):
    (tmp_path / "lib.ll").write_text("define i32 @same(i32 %x) { ret i32 %x }\n")
    options = {"objective": "size", "evaluations": 2, "workers": 0, "progress": False}
    folder = sweep(tmp_path / "lib.ll", "random", out=tmp_path / "run", **options)
    assert main([str(folder), "--strict"]) == 1
    assert "no main function" in capsys.readouterr().out
    assert main([str(folder)]) == 0


def test_nothing_to_validate(make_run):
    with pytest.raises(UsageError, match="nothing to check"):
        main([str(make_run())])
