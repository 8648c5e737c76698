"""What training needs of the environment: remembered steps, and stock libraries' expectations."""

import io
import random
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import cgray
from cgray import leaderboard, wrappers
from cgray.datasets import Datasets

SPACES = {"observation_space": "Autophase", "reward_space": "IrInstructionCountOz"}
FEW = ["sroa", "instcombine", "simplifycfg", "inline", "adce", "loop-rotate"]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("transport", "limit"), [("subprocess", 1 << 26), ("inprocess", 40_000)])
def test_remembered_steps_never_show(transport, limit):
    rng, options = random.Random(0), {"passes": FEW, "transport": transport, **SPACES}
    with (
        cgray.make(cache_limit=limit, **options) as env,
        cgray.make(cache_limit=0, **options) as plain,
    ):
        for _ in range(120):
            name = rng.choice(["crc32", "crc32", "qsort"])
            assert np.array_equal(*(x.reset(benchmark=name)[0] for x in (env, plain)))
            for _ in range(6):
                actions = rng.choices(FEW, [9, 4, 3, 1, 9, 1], k=rng.choice([1, 1, 1, 2]))
                ours, theirs = (x.multistep(actions) for x in (env, plain))
                assert np.array_equal(ours[0], theirs[0])
                assert ours[1:] == theirs[1:]
                if rng.random() < 0.05:
                    with env.fork() as fork:
                        assert fork.ir == plain.ir
                if rng.random() < 0.05:
                    assert env.ir == plain.ir
        info = env.cache_info()
        assert 0 < info.bytes < limit + 2000
        assert info.hits > (info.misses / 2 if limit > 1 << 20 else 0) >= plain.cache_info().hits


def test_a_pass_that_did_nothing_is_not_run_again_and_validation_remembers_nothing():
    with cgray.make(benchmark="crc32", **SPACES) as env:
        for actions in (["sroa"], ["sroa", "sroa", "gvn"], ["sroa"] * 9 + ["gvn"]):
            env.reset()
            for action in actions:
                env.step(action)
        assert env.cache_info()[:2] == (11, 3)
        assert env.validate().benchmark_semantics_validated
        assert env.cache_info().hits == 11


@pytest.mark.parametrize("name", ["AutophaseDict", "IrInstructionCount", "Autophase"])
def test_arrays_have_a_dimension_and_lie_in_their_space(name):
    inner = cgray.make(benchmark="crc32", observation_space=name)
    with wrappers.CommandlineWithTerminalAction(wrappers.ArrayObservations(inner, log=True)) as env:
        for seen in (env.reset()[0], env.step("sroa")[0], env.step("end-of-episode")[0]):
            assert seen in env.observation_space
            assert all(x.ndim == 1 for x in (seen.values() if isinstance(seen, dict) else [seen]))
        plain = gymnasium.spaces.flatten(inner.observation_space, inner.observation[name])
        assert gymnasium.spaces.flatten(env.observation_space, seen) == pytest.approx(
            np.log1p(plain)
        )
    with pytest.raises(cgray.UsageError, match="such as Autophase"):
        wrappers.ArrayObservations(cgray.make(observation_space="Ir"))


def test_reset_mask_resets_only_some():
    options = {"benchmark": "crc32", "observation_space": "IrInstructionCount"}
    with cgray.make_vec(2, transport="subprocess", max_episode_steps=1, **options) as envs:
        with pytest.raises(gymnasium.error.ResetNeeded):
            envs.reset(options={"reset_mask": np.array([True, False])})
        (first, _), _ = envs.reset()
        (after, _), *_ = envs.step(["sroa", "sroa"])
        assert list(envs.reset(options={"reset_mask": np.array([True, False])})[0]) == [
            first,
            after,
        ]
        assert list(envs.step(["sroa", "sroa"])[0]) == [after, first]
        with pytest.raises(cgray.UsageError, match="2 booleans"):
            envs.reset(options={"reset_mask": [0, 1]})


@pytest.mark.parametrize("name", ["Ir", "IrSha1"])
def test_an_asynchronous_vector_gives_text(name):
    options = {"benchmark": "crc32", "observation_space": name}
    envs = gymnasium.make_vec("cgray/llvm-v0", 2, vectorization_mode="async", **options)
    with cgray.make(**options) as env:
        first, _ = envs.reset()
        after, *_ = envs.step([env.action_space["sroa"]] * 2)
        assert (first, after) == ((env.reset()[0],) * 2, (env.step("sroa")[0],) * 2)
    envs.close()


def test_tokens_have_llvms_kinds_and_every_usual_keyword_has_an_id():
    Path("a.ll").write_text(
        '@"a b" = global [2 x i8] c"\\22;"\n'
        "define double @f(i32 %0) {\nnext:\n  ret double -1.5 ; gone\n}\n"
    )
    with cgray.make(benchmark="a.ll", observation_space="LexedIrTuple") as env:
        tokens, _ = env.reset()
        tokens = tokens[[x.value for x in tokens].index("a b") :]
        assert " ".join(x.kind for x in tokens[:21]) == (
            "GlobalVar equal kw_global lsquare APSInt kw_x Type rsquare kw_c StringConstant "
            "kw_define Type GlobalVar lparen Type LocalVarID rparen lbrace LabelStr kw_ret Type"
        )
        assert [x.value for x in tokens if x.value] == ["a b", '";', "f", "next"]
        for name in ("crc32", "json", "raytrace"):
            env.reset(benchmark=name)
            env.step("O3")
            lexed = env.observation["LexedIr"]
            assert set(lexed["token_kind"][lexed["token_id"] == 0]) == set()


def test_a_command_line_gives_a_benchmark_that_finishes_the_build():
    Path("a.c").write_text(
        "#include <math.h>\nint g(void);\nint main(int n, char **v) { return cbrt(n * N) + g(); }"
    )
    Path("b c.c").write_text("int g(void) { return 2; }")
    with cgray.make() as env:
        benchmark = env.make_benchmark_from_command_line(
            "ccache gcc -O2 -DN=8 a.c 'b c.c' -o app -lm"
        )
        env.reset(benchmark=benchmark)
        env.step("Oz")
        assert subprocess.run([benchmark.compile(env)]).returncode == 4
        part = env.make_benchmark_from_command_line(["cc", "-c", "b c.c"])
        env.reset(benchmark=part)
        whole = env.make_benchmark_from_command_line(
            ["cc", "-DN=27", "a.c", part.compile(env), "-lm"]
        )
        env.reset(benchmark=whole)
        assert subprocess.run([whole.compile(env)]).returncode == 5
        with pytest.raises(ValueError, match="names no C"):
            env.make_benchmark_from_command_line("")


def test_the_leaderboard_writes_resumes_and_validates(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["mine.py", "--n=1", "--max_benchmarks", "2"])
    run = lambda **keys: leaderboard.eval_llvm_instcount_policy(  # noqa: E731
        lambda env: env.step("sroa"), test_dataset="builtin", leaderboard_results="r.csv", **keys
    )
    states = run()
    assert Path("r.csv").read_text().startswith("benchmark,reward,walltime,commandline\n")
    assert (len(states), leaderboard.read_states("r.csv")) == (2, states)
    assert all(0 < x.reward < 1 for x in states)
    assert "2 were also run" in capsys.readouterr().out
    with pytest.raises(cgray.UsageError, match="--resume"):
        run()
    leaderboard.write_states(
        "r.csv", [cgray.EnvState(states[0].benchmark, states[0].commandline, 1, 9)]
    )
    with pytest.raises(cgray.CgrayError, match=r"1 of 2 .* not 9"):
        run(resume=True)
    Path("r.csv").write_text("walltime,commandline,reward,Benchmark,note")
    assert run(resume=True) == leaderboard.read_states("r.csv") == states
    leaderboard.write_states("f.csv", odd := [cgray.EnvState("=a,b", "'x", 0, -1)])
    assert "'=a,b" in Path("f.csv").read_text()
    assert leaderboard.read_states("f.csv") == odd


def test_play_steps_undoes_ranks_and_shows_changes(command, monkeypatch):
    script = "sroa early-cse\nundo\nhistory\nrewards 1\ndiff\nsave 'a b.ll'\ngnv\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(script))
    done = command("play", "crc32", "passes=sroa,early-cse,instcombine")
    with cgray.make(benchmark="crc32", reward_space="IrInstructionCount") as env:
        env.reset()
        assert f"{env.step('sroa')[1]:+12g}  sroa\n" in done.stdout
        assert Path("a b.ll").read_text() == env.ir
        assert f"{env.step('instcombine')[1]:+12g}    2  instcombine\n" in done.stdout
    assert "\n-  %" in done.stdout
    assert (done.returncode, "Unknown pass 'gnv'" in done.stderr) == (1, True)


def test_a_dataset_is_filtered_by_size_and_split_by_names_alone():
    Path("src").mkdir()
    for number in range(12):
        Path(f"src/{number}.c").write_text(f"void g(void); void f(void) {{ {'g();' * number} }}")
    Path("src/bad.c").write_text("int f(")
    datasets, names = Datasets(), lambda x: {Path(y).stem for y in x.benchmark_uris()}
    assert (
        names(datasets["src"].filter(3, 5)) == names(datasets["src:instructions=3..5"]) == {*"234"}
    )
    train, test = map(names, datasets["src"].split(0.7, 0.3, stable=True))
    assert (train, test) == (names(datasets["src:hash=..70"]), names(datasets["src:hash=70.."]))
    assert train and test and len(train | test) == len(train) + len(test) == 13
    larger = datasets["src:instructions=5.."]
    assert names(larger.split(0.7, 0.3, stable=True)[0]) == train & names(larger)
    with pytest.raises(cgray.UsageError, match="none of the 13"):
        datasets["src:instructions=99.."]
