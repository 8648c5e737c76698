import dataclasses
import hashlib
import itertools
import json
import math
import random
import re
import shlex
import shutil
import subprocess

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import cgray
from cgray import wrappers
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")
needs_arm = pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs a cross GCC")

SMALL = """
int puts(const char *);
static int square(int n) { return n * n; }
int total(int n) { int sum = 0; while (n--) sum += square(n); return sum; }
int main(int argc, char **argv) { puts(total(argc + 3) == 14 ? "right" : "wrong"); return 0; }
"""
STEP = "--param=lim-expensive"


@pytest.fixture
def small(tmp_path):
    (path := tmp_path / "small.c").write_text(SMALL)
    return path


@pytest.fixture
def env(small):
    with cgray.make("gcc-v0", benchmark=small, reward_space="size") as env:
        env.reset()
        yield env


@pytest.fixture
def spied(tmp_path):
    """A GCC that logs each compilation, and crashes, hangs or miscompiles with certain flags."""
    (path := tmp_path / "spied-gcc").write_text(f"""#!/bin/sh
case "$*" in *cpp-output*) echo "$*" >> {tmp_path}/log;; esac
case "$*" in
  *-fno-tree-pre*) echo "internal compiler error: Segmentation fault" >&2; exit 4;;
  *-fno-tree-fre*) exec sleep 60;;
  *-fno-tree-dce*) sed 's/n \\* n/n + n/' | gcc "$@";;
  *) exec gcc "$@";;
esac
""")
    path.chmod(0o755)
    return path


def place(env, stem):
    return [str(option) for option in env.gcc_spec.options].index(stem)


def run_command_line(env, folder):
    (folder / "src.c").write_text(env.source)
    subprocess.run(shlex.split(env.commandline()), cwd=folder, check=True)
    return (folder / "obj.o").read_bytes()


def test_the_defaults_through_gymnasium():
    with gymnasium.make("cgray/gcc-v0") as env:
        assert isinstance(env, cgray.GccEnv) and env.reset(seed=0) == (None, {})
        assert (str(env.benchmark), env.gcc_spec.gcc.bin) == ("qsort", "gcc")
        assert set(env.choices) == {-1} and " -O" not in env.commandline()
        assert env.step(env.action_space["-Os"]) == (None, 0, False, False, {})
        assert " -Os " in env.commandline() and env.compiler_version.startswith("GCC ")


@pytest.mark.parametrize("observation", [None, "choices", "obj_size", "asm", "obj_hash"])
def test_gymnasium_accepts_it(small, observation):
    spaces = {"observation_space": observation, "reward_space": "obj_size"}
    with cgray.make("gcc-v0", benchmark=small, **spaces) as env:
        check_env(env, skip_render_check=observation is not None)
        assert env.reset()[0] in env.observation_space


def test_observations_describe_what_the_command_line_builds(env, tmp_path):
    env.multistep(["-O2", "-fno-inline-small-functions", f"{STEP}[+10]"])
    for name, spec in env.observation.spaces.items():
        assert env.observation[name] in spec.space and spec.default() in spec.space
    code = run_command_line(env, tmp_path)
    assert (env.obj, env.obj_size) == (code, len(code))
    assert env.obj_hash == hashlib.md5(code).hexdigest()
    row = subprocess.check_output(["size", "obj.o"], cwd=tmp_path, text=True).splitlines()[1]
    assert env.observation["size"] == sum(map(int, row.split()[:2]))
    subprocess.run(shlex.split(env.commandline().replace(" -c ", " -S ")), cwd=tmp_path, check=True)
    text = (tmp_path / "obj.o").read_bytes()
    assert (env.asm, env.asm_size) == (text.decode(), len(text))
    assert env.asm_hash == hashlib.md5(text).hexdigest() and env.render("ansi") == env.asm
    assert env.instruction_counts[".globl"] == 2 and env.instruction_counts["ret"] >= 2
    assert json.loads(env.observation["instruction_counts"]) == env.instruction_counts
    assert ";; Function total" in env.rtl and not re.search(r"_decl 0x", env.rtl)
    assert env.observation["command_line"] == env.commandline()


@pytest.mark.parametrize("name", ["asm_size", "obj_size", "size"])
def test_a_reward_is_the_fall_in_size(env, name):
    env.reset(reward_space=name)
    start = env.observation[name]
    reward = env.step("-Os")[1]
    assert reward == start - env.observation[name] > 0 == env.reward[name]
    env.choices = [-1] * len(env.gcc_spec.options)
    assert env.reward[name] == -reward and env.episode_reward == 0


def test_the_spec_offers_only_safe_options(env):
    options = env.gcc_spec.options
    assert list(options[0])[:5] == ["-O0", "-O1", "-O2", "-O3", "-Os"]
    assert list(options[place(env, "-ftree-pre")]) == ["-ftree-pre", "-fno-tree-pre"]
    assert options[place(env, STEP)][7] == f"{STEP}=7"
    assert env.gcc_spec.size == math.prod(len(option) + 1 for option in options) > 10**50
    flags = {flag for option in options for flag in option}
    assert not flags & {"-Ofast", "-ffast-math", "-fstrict-aliasing", "-fshort-enums", "-fwrapv"}
    with pytest.raises(IndexError, match="from 0 to"):
        options[0][-1]


def test_stepping_a_number_stops_at_either_end(env):
    at = place(env, STEP)
    env.multistep([f"{STEP}[+10]", f"{STEP}[+1]"])
    assert env.choices[at] == 10 and f" {STEP}=10 " in env.commandline()
    env.multistep([f"{STEP}[+10]"] * 20)
    assert env.choices[at] == len(env.gcc_spec.options[at]) - 1
    env.multistep([f"{STEP}[-10]"] * 20)
    assert env.choices[at] == -1 and STEP not in env.commandline()


def test_random_choices_compile_and_validate(env):
    rng = random.Random(0)
    for level in range(len(env.gcc_spec.options[0])):
        rest = [rng.randint(-1, len(option) - 1) for option in env.gcc_spec.options[1:]]
        env.choices = np.array([level, *rest])
        assert env.choices == [level, *rest] and env.obj_size > 0
    result = env.validate()
    assert result.okay() and result.reward_validated and result.benchmark_semantics_validated


def test_a_mistake_changes_nothing(env, small):
    env.step("-Os")
    before, count = (env.choices, env.actions, env.benchmark), len(env.gcc_spec.options)
    for choices, error, message in [
        ([0], ValueError, f"each of the {count}"),
        ([0] * (count - 1) + [10**6], ValueError, rf"choices\[{count - 1}\] is for --param="),
        ([-2] * count, ValueError, "-O, and must be from -1"),
        ([0.5] * count, TypeError, "whole numbers"),
    ]:
        with pytest.raises(error, match=message):
            env.choices = choices
    for action, message in [
        ("-ftree-per", "Did you mean -ftree-"),
        ("-ffast-math", "meaning, ABI and hardening"),
        (f"{STEP}=7", "Step the number"),
        (10**6, "no action 1000000"),
    ]:
        with pytest.raises(cgray.UsageError, match=message):
            env.multistep(["-O3", action])
    small.with_suffix(".ll").write_text("; nothing")
    with pytest.raises(cgray.UsageError, match="is LLVM IR"):
        env.reset(benchmark=small.with_suffix(".ll"))
    with pytest.raises(cgray.UsageError, match="positive"):
        env.timeout = 0
    with pytest.raises(LookupError, match="Did you mean obj_size"):
        env.reward_space = "objsize"
    assert (env.choices, env.actions, env.benchmark) == before and env.timeout is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gcc_bin": "no-such-gcc"}, "no-such-gcc is not installed"),
        ({"gcc_bin": "true"}, "not a GCC"),
        ({"gcc_bin": "docker:gcc:11.2.0"}, "no Docker image"),
        ({"copt": "-fno-such-flag"}, "unrecognized command.line option"),
        ({"copt": "-D'open"}, "split copt"),
        ({"benchmark": "qsrot"}, "Did you mean qsort"),
    ],
)
def test_a_wrong_option_of_make(options, message):
    with pytest.raises(cgray.CgrayError, match=message):
        cgray.make("gcc-v0", **options)


def test_each_environment_refuses_the_others_benchmark(env, crc32):
    with pytest.raises(cgray.UsageError, match="another compiler"):
        env.benchmark = crc32
    with pytest.raises(cgray.UsageError, match="for gcc-v0"):
        cgray.make(benchmark=env.benchmark)


def test_it_needs_a_reset_and_a_source_that_compiles(small):
    small.write_text("int f(void) { return missing; }")
    env = cgray.make("gcc-v0", benchmark=small, reward_space="obj_size")
    with pytest.raises(cgray.BenchmarkInitError, match="undeclared"):
        env.reset()
    for use in (lambda: env.step(0), lambda: env.asm, lambda: setattr(env, "choices", [])):
        with pytest.raises(ResetNeeded):
            use()


def test_a_fork_is_independent(env):
    env.step("-O1")
    before = env.choices, env.obj, env.episode_reward
    with env.fork() as fork:
        assert (fork.choices, fork.obj, fork.episode_reward) == before
        fork.timeout = 5
        fork.step("-O0")
        assert fork.obj != before[1] and (fork.actions, fork.episode_reward) == ([1, 0], 0)
    assert (env.choices, env.obj, env.episode_reward) == before and not fork.in_episode
    assert (env.actions, env.timeout, env.reward["size"]) == ([1], None, 0)


def test_nothing_is_compiled_until_it_is_asked_for_or_twice(small, spied, tmp_path):
    env = cgray.make("gcc-v0", benchmark=small, gcc_bin=spied, observation_space="choices")
    env.reset()
    env.multistep(["-Os", "-fno-gcse"])
    assert env.source and env.commandline() and env.recipe and not (tmp_path / "log").exists()
    assert env.obj_size == len(env.fork().obj) > env.observation["size"]
    assert len((tmp_path / "log").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("flag", "cause"), [("-fno-tree-pre", "crash"), ("-fno-tree-fre", "timeout")]
)
def test_a_failure_of_gcc(small, spied, flag, cause):
    env = cgray.make("gcc-v0", benchmark=small, gcc_bin=spied, reward_space="size")
    env.reset(observation_space="obj_size")
    earned, good = env.step("-Os")[1], env.choices
    env.timeout = 0.3 if cause == "timeout" else None
    fork = env.fork()
    *outcome, info = env.step(flag)
    assert outcome == [-1, -earned, False, True] and info["error_type"] == cause
    assert not env.in_episode and flag in env.commandline() and env.reset()[0] > 0

    fork.step(flag, observation_spaces=[], reward_spaces=[])
    with pytest.raises(cgray.EpisodeError, match="Could not compile"):
        fork.observation["obj"]
    fork.choices = good
    assert fork.obj_size > 0


def test_a_miscompile_earns_nothing(small, spied):
    env = cgray.make("gcc-v0", benchmark=small, gcc_bin=spied, reward_space="size")
    env = wrappers.ValidateBenchmarkAfterEveryStep(env)
    env.reset()
    _, earned, _, _, info = env.step("-O1")
    assert earned > 0 and info == {"validation": "passed"}
    _, reward, terminated, _, info = env.step("-fno-tree-dce")
    assert (reward, terminated, info["error_type"]) == (-earned, True, "miscompile")


def test_the_recipe_builds_the_same_object(env):
    assert env.recipe == Recipe()
    env.step("-fno-inline-functions-called-once")
    with pytest.raises(cgray.UsageError, match="at -O0"):
        _ = env.recipe
    env.multistep(["-Os", "-fno-tree-ch", f"{STEP}[+10]"])
    parameters = {"inline-functions-called-once": False, "tree-ch": False, "lim-expensive": 9}
    assert env.recipe == Recipe(["Os"], parameters=parameters)
    assert compiler_for(env.benchmark).build(env.recipe).code == env.obj
    env.step("-O2")
    assert env.recipe == Recipe(["O3"], parameters=parameters | {"O": "2"})
    for_speed = dataclasses.replace(env.benchmark, level="O3")
    assert compiler_for(for_speed).build(env.recipe).code == env.obj


def test_a_state_replays(env):
    env.multistep(["-Os", "-fno-tree-ch", f"{STEP}[+10]"])
    state, choices = env.state, env.choices
    env.reset(benchmark="crc32")
    env.apply(state)
    assert (env.choices, env.episode_reward) == (choices, state.reward)
    env.choices = [1, *choices[1:]]
    assert env.state.reward is None
    for wrong, message in [(f"{STEP}=9999", "Unknown flag"), ("'", "Invalid command line")]:
        line = state.commandline.replace(f"{STEP}=9", wrong)
        assert message in env.validate(dataclasses.replace(state, commandline=line)).error_details


def test_what_the_program_relies_on_is_never_reversed(small):
    env = cgray.make("gcc-v0", benchmark=small, copt=["-fno-jump-tables", "-DANSWER=42"])
    assert "-fjump-tables" not in env.action_space.names
    small.write_text("__attribute__((naked)) void handler(void) {} int answer = ANSWER;")
    env.reset(benchmark=small)
    env.multistep(["-Os", "-fipa-icf"])
    words = env.commandline().split()
    assert {"-fno-jump-tables", "-fno-ipa-icf"} <= set(words) and "-fipa-icf" not in words
    assert env.recipe == Recipe(["Os"]) and "answer = 42" in env.source


@needs_arm
def test_a_cross_compiler(env, tmp_path):
    options = {"gcc_bin": "arm-none-eabi-gcc", "copt": "-mcpu=cortex-m4 -mthumb"}
    with cgray.make("gcc-v0", benchmark="crc32", reward_space="size", **options) as cross:
        cross.reset()
        assert cross.step("-Os")[1] > 0 and ".cpu cortex-m4" in cross.asm
        assert cross.obj == run_command_line(cross, tmp_path) and cross.obj[18] == 40  # EM_ARM
        assert cross.validate().okay()
        with pytest.raises(cgray.UsageError, match="another compiler"):
            cross.benchmark = env.benchmark


@pytest.mark.skipif(not shutil.which("g++"), reason="needs GCC's C++ compiler")
def test_cxx(tmp_path):
    (path := tmp_path / "twice.cpp").write_text(
        "template <class T> T twice(T x) { return x + x; } int f(int n) { return twice(n); }"
    )
    with cgray.make("gcc-v0", benchmark=path, copt="-std=c++17 -fno-rtti") as env:
        env.reset()
        assert "_Z5twice" in env.asm
        env.step("-Os")
        assert "_Z5twice" not in env.asm and env.obj == run_command_line(env, tmp_path)


def test_datasets_are_read_by_gcc(env):
    train, _ = env.datasets["musl:4"].split(0.5, 0.5)
    cycling, seen = wrappers.CycleOverBenchmarks(env, train), []
    for _ in range(3):
        cycling.reset()
        assert cycling.step("-Os")[1] >= 0
        seen.append(cycling.benchmark.name)
    assert seen[0] == seen[2] != seen[1] and set(seen) == set(train.benchmark_uris())
    assert env.datasets.random_benchmark(0).compiler == "gcc"
    listed = " ".join(itertools.islice(env.datasets.benchmark_uris(), 20))
    assert "musl" in listed and "kernels" not in listed and "libcxx" not in listed


def test_wrappers(env):
    stack = wrappers.ConstrainedCommandline(env, ["-Os", "-fno-tree-ch"])
    stack = wrappers.ForkOnStep(wrappers.CommandlineWithTerminalAction(stack))
    assert stack.action_space.names == ["-Os", "-fno-tree-ch", "end-of-episode"]
    stack.reset()
    stack.multistep(["-Os", 1])
    assert stack.undo() and stack.recipe == Recipe(["Os"]) and stack.step(2)[2]
    stack.choices, stack.timeout = [3, *stack.choices[1:]], 20
    assert " -O3 " in stack.commandline() and stack.unwrapped.timeout == 20


def test_many_environments(small):
    spaces = {"observation_space": "choices", "reward_space": "size"}
    with cgray.make_vec(2, "gcc-v0", benchmark=small, max_episode_steps=1, **spaces) as envs:
        envs.reset(seed=0)
        observations, rewards, _, truncated, _ = envs.step([0, 4])
        assert observations in envs.observation_space and list(observations[:, 0]) == [0, 4]
        assert rewards[0] == 0 < rewards[1] and truncated.all()
