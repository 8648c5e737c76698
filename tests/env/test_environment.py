import dataclasses
import hashlib
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import psutil
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import cgray
from cgray.llvm.passes import SEPARATOR, default_passes


@pytest.fixture
def env(make):
    env = make(reward_space="IrInstructionCount", transport="inprocess")
    env.reset()
    return env


def python(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("imports", ["cgray, gymnasium", "gymnasium, cgray"])
def test_gymnasium_knows_it_in_either_order_of_import(imports):
    assert python(f"import {imports}; print(gymnasium.spec('cgray/llvm-v0').name)") == ["llvm"]


def test_llvms_process_imports_nothing_heavy():
    heavy = "{'numpy', 'gymnasium', 'ray', 'networkx'}"
    assert python(f"import cgray.env.session, sys; print(*{heavy} & set(sys.modules))") == []


def test_every_public_name_exists():
    assert all(hasattr(cgray, name) for name in cgray.__all__)
    assert not hasattr(cgray, "nothing")


def test_the_defaults_through_gymnasium():
    with gymnasium.make("cgray/llvm-v0") as env:
        assert env.reset(seed=0) == (None, {})
        assert env.step(env.action_space["mem2reg"]) == (None, 0, False, False, {})
        assert (str(env.benchmark), env.episode_reward) == ("qsort", None)
        check_env(env, skip_render_check=True)


def test_compilergyms_ids_choose_spaces():
    env = cgray.make("llvm-autophase-ic-v0")
    assert env.observation_space_spec.id == "Autophase"
    assert env.reward_space.name == "IrInstructionCountOz"


@pytest.mark.parametrize("name", ["Ir", "InstCountNormDict", "IrInstructionCount", "IrSha1"])
def test_gymnasium_accepts_other_spaces(make, name):
    env = make(observation_space=name, transport="inprocess")
    check_env(env, skip_render_check=True)
    assert env.reset()[0] in env.observation_space


def test_it_works_in_a_daemonic_worker(crc32):
    envs = gymnasium.vector.AsyncVectorEnv(
        [lambda: cgray.make("llvm-autophase-ic-v0", benchmark=crc32, passes=["sroa"])],
        context="fork",
    )
    envs.reset()
    assert envs.processes[0].daemon and envs.step([0])[1][0] > 0
    envs.close()


def test_the_action_space(env):
    space = env.action_space
    assert space.names == list(default_passes()) and len(space.descriptions) == space.n
    assert space["gvn"] == space["-gvn"] == space.flags.index("-gvn") == space.from_string("gvn")
    assert space["-functionattrs"] == space["function-attrs"]
    assert space.to_string(space.from_string(["dce", "gvn"])) == "dce gvn"
    with pytest.raises(ValueError, match="Did you mean mem2reg"):
        space["mem2regs"]
    with pytest.raises(ValueError, match="extra_passes"):
        space["attributor"]


def test_opt_in_passes_go_last(make):
    space = make(extra_passes=["attributor"]).action_space
    assert space.names == [*default_passes(), "attributor"]


@pytest.mark.parametrize(
    ("action", "error"), [(-1, ValueError), (10**6, ValueError), (1.0, TypeError), ([1], TypeError)]
)
def test_a_bad_action_changes_nothing(env, action, error):
    with pytest.raises(error):
        env.multistep([0, action])
    assert env.actions == [] and env.in_episode


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation_space": "Autofase"}, "Did you mean Autophase"),
        ({"reward_space": "IrInstructionCountOs"}, "Did you mean IrInstructionCountO"),
        ({"benchmark": "qsrot"}, "Did you mean qsort"),
        ({"transport": "thread"}, "subprocess"),
        ({"address": "auto"}, "transport"),
        ({"timeout": 0}, "positive"),
        ({"passes": []}, "at least one"),
        ({"passes": ["gvn", "-gvn"]}, "twice"),
        ({"id": "qsort"}, "benchmark="),
    ],
)
def test_bad_options_are_explained(make, options, message):
    with pytest.raises(cgray.UsageError, match=message):
        make(**options)


def test_nothing_works_before_reset(make):
    env = make()
    for use in (lambda: env.step(0), lambda: env.ir, lambda: env.reward["IrInstructionCount"]):
        with pytest.raises(ResetNeeded):
            use()
    assert env.compiler_version.startswith("22.")
    with pytest.raises(ValueError, match="Did you mean benchmark"):
        env.reset(options={"benchmarks": "qsort"})


def test_a_pipeline_that_llvm_rejects_truncates(make):
    env = make(passes=["function(nonsense)"])
    env.reset()
    *_, truncated, info = env.step(0)
    assert truncated and info["error_type"] == "invalid" and "nonsense" in info["error_details"]
    env.reset()
    assert env.in_episode


def test_a_process_killed_between_calls(make):
    env = make()
    env.reset()
    os.kill(env._episode._backend.pid, signal.SIGKILL)
    env.reset()
    env.step("sroa")
    os.kill(env._episode._backend.pid, signal.SIGKILL)
    with pytest.raises(cgray.EpisodeError, match="SIGKILL"):
        env.observation["Ir"]
    assert not env.in_episode


def test_an_environment_that_is_dropped_ends_its_process(crc32):
    env = cgray.make(benchmark=crc32)
    env.reset()
    pid = env._episode._backend.pid
    del env
    assert not psutil.pid_exists(pid)


def test_a_benchmark_that_cannot_start(env, crc32, tmp_path):
    with pytest.raises(cgray.BenchmarkInitError, match="crc32"):
        env.reset(benchmark=dataclasses.replace(crc32, bitcode=b"BC\xc0\xde and then rubbish"))
    (tmp_path / "library.c").write_text("int twice(int x) { return 2 * x; }")
    with pytest.raises(cgray.BenchmarkInitError, match="main"):
        env.reset(benchmark=tmp_path / "library.c", reward_space="TextSizeBytes")
    env.reset(reward_space=None)
    assert "@twice" in env.ir


def test_an_edited_file_is_read_again(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("first", "second"):
        Path("app.c").write_text(f"void {name}(void) {{}}")
        env.reset(options={"benchmark": "app.c"})
        assert f"@{name}" in env.ir


def test_a_new_benchmark_waits_for_reset(env):
    env.benchmark = "qsort"
    assert env.benchmark.name == env.state.benchmark == "crc32"
    env.reset()
    assert env.benchmark.name == "qsort" and env.datasets.benchmark("qsort") == env.benchmark


def test_a_step_returns_several_observations_and_rewards(env):
    (count, counts), (saved, share), *_ = env.step(
        "sroa",
        observation_spaces=["IrInstructionCount", env.observation.spaces["InstCount"]],
        reward_spaces=["IrInstructionCount", env.reward.spaces["IrInstructionCountNorm"]],
    )
    assert count == counts[0] and share == saved / (saved + count) > 0


def test_steps_that_change_nothing_can_be_reported(make):
    env = make(report_no_effect=True, transport="inprocess")
    env.reset()
    steps = [env.step("mem2reg") for _ in range(2)]
    assert [step[4]["action_had_no_effect"] for step in steps] == [False, True]
    assert steps[0][0] is None and not steps[0][3]


def test_text_and_files(env, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    env.step("sroa")
    assert env.ir_sha1 == hashlib.sha1(env.ir.encode()).hexdigest()
    assert env.write_ir("~/a.ll") == tmp_path / "a.ll"
    assert (tmp_path / "a.ll").read_text() == env.ir == env.render("ansi")
    assert env.write_bitcode("~/a.bc").read_bytes() == env.observation.Bitcode()
    assert env.render() is None and capsys.readouterr().out == env.ir + "\n"


def test_bitcode_files_last_until_the_last_fork_closes(env):
    fork = env.fork()
    first, second = (Path(each.observation["BitcodeFile"]) for each in (env, fork))
    env.close()
    assert first != second and second.read_bytes() == fork.observation["Bitcode"]
    fork.close()
    assert not first.parent.exists()


def test_a_fork_draws_the_same_numbers(env):
    env.reset(seed=3)
    env.action_space.seed(4)
    with env.fork() as fork:
        draws = [(x.np_random.random(), x.action_space.sample()) for x in (env, fork)]
    assert draws[0] == draws[1]


@pytest.mark.parametrize("seed", range(5))
def test_a_commandline_round_trips(make, seed):
    own = [f"function(dce){SEPARATOR}globaldce", "function(dce)"]
    env = make(extra_passes=own, transport="inprocess")
    env.reset()
    assert env.commandline_to_actions(env.commandline()) == []
    actions = random.Random(seed).choices(range(env.action_space.n), k=20)
    actions += [env.action_space[name] for name in ("Oz", *own)]
    env.multistep(actions)
    for textformat in (False, True):
        assert env.commandline_to_actions(env.commandline(textformat=textformat)) == actions


@pytest.mark.skipif(not shutil.which("opt-22"), reason="needs Debian's llvm-22")
@pytest.mark.parametrize("seed", range(3))
def test_opt_replays_a_commandline(env, tmp_path, seed):
    (tmp_path / "input.bc").write_bytes(env.benchmark.bitcode)
    env.multistep(["sroa", *random.Random(seed).choices(range(env.action_space.n), k=20)])
    subprocess.run(["opt-22", *shlex.split(env.commandline())[1:]], cwd=tmp_path, check=True)
    ours = env.observation["AutophaseDict"]
    env.reset(benchmark=tmp_path / "output.bc")
    assert env.observation["AutophaseDict"] == ours


def test_compilergyms_commandlines_are_read(env):
    actions = env.commandline_to_actions("opt -mem2reg -lowerswitch input.bc -o output.bc")
    assert env.action_space.to_string(actions) == "mem2reg lower-switch"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "input.bc -o output.bc",
        "clang -gvn input.bc -o output.bc",
        "opt -gvn",
        "opt gvn input.bc -o output.bc",
        "opt -nonsense input.bc -o output.bc",
        "opt -passes= input.bc -o output.bc",
        "opt -passes='function(nonsense)' input.bc -o output.bc",
        "opt -passes='function(gvn) input.bc -o output.bc",
    ],
)
def test_a_malformed_commandline(env, text):
    with pytest.raises(ValueError, match=r"Invalid command line|Unknown pass"):
        env.commandline_to_actions(text)


def test_a_state_is_applied_to_another_environment(env, make):
    env.multistep(["sroa", "Oz", "gvn"])
    other = make(benchmark="qsort", reward_space="IrInstructionCount", transport="inprocess")
    other.apply(env.state)
    assert (other.state, other.ir, other.actions) == (env.state, env.ir, env.actions)
    assert other.state != dataclasses.replace(env.state, reward=1)


def test_validation_finds_a_false_reward_or_commandline(env):
    env.step("sroa")
    state = env.state
    result = env.validate(dataclasses.replace(state, reward=state.reward + 1))
    assert result.reward_validation_failed and not result.okay()
    result = env.validate(dataclasses.replace(state, commandline="opt"))
    assert result.actions_replay_failed and "Invalid command line" in result.error_details
    assert env.state == state


def test_validation_finds_a_miscompile_or_a_crash(make, throws, crash):
    env = make(benchmark=throws, passes=["lower-invoke", crash])
    env.reset()
    assert env.validate().okay()
    env.step("lower-invoke")
    result = env.validate()
    assert result.benchmark_semantics_validation_failed and "miscompiled" in result.error_details
    env.step(crash)
    assert env.validate().actions_replay_failed


def test_validation_says_why_it_could_not_run_the_program(env, tmp_path):
    (tmp_path / "library.c").write_text("int twice(int x) { return 2 * x; }")
    env.reset(benchmark=tmp_path / "library.c")
    result = env.validate()
    assert result.okay() and not result.benchmark_semantics_validated and "main" in result.note


def test_validation_enforces_always_inline(make, tmp_path):
    (tmp_path / "a.c").write_text(
        "void use(int);\n"
        f"static inline __attribute__((always_inline)) void many(int x) {{ {'use(x++); ' * 12} }}\n"
        + "".join(f"void f{n}(int x) {{ many(x * {n + 2}); }}" for n in range(4))
    )
    env = make(benchmark=tmp_path / "a.c")
    env.reset()
    env.step("sroa")
    assert env.observation["IrInstructionCount"] < env.observation["IrInstructionCountOz"]
    result = env.validate()
    assert result.benchmark_semantics_validation_failed
    assert "does not inline many, which is always_inline" in result.error_details
    env.step("Oz")
    assert env.validate().okay()
