defaults:
  - schema
  - algorithm: greedy
  - cluster: private
  - _self_

# A name (qsort), a dataset (builtin, musl:100), a .c, .cpp, .ll or .bc file, a folder, a
# compile_commands.json, a list, or @FILE for a file with one name a line.
benchmark: qsort
exclude: ""  # Files to leave alone, as a list of folders and patterns: exclude=tests,*_test.c
# What keeps units with the project's compiler, but makes no difference to yours: flags, patterns
# of flags, and functions that your link provides. harmless=-mfix-*,memmove
harmless: ""

# What to minimise: instructions (of IR), size (of text and data), runtime, a metric that measure
# gives, or your own package:Class.
objective: instructions
baseline: ""  # Clang's level to beat, Oz or O3. By default that is O3 for runtime, and otherwise Oz.
# A shell command whose last line is a JSON object of a candidate's metrics. {} is as for check.
# at_most.METRIC=1.05 then lets a winner's metric be at most that multiple of the baseline's.
measure: ""
noisy: ""  # The metrics that vary from run to run.

# For each search, which ends at whichever comes first. Giving one lifts the other's default.
budget:
  evaluations: 2000
  seconds: 30.0
# equal gives each benchmark that budget. bytes makes it the mean, and gives more to more code.
share: equal

seed: 0
seeds: 1  # A count, from seed upwards, or a list.

# The actions to choose from: names, opt pipeline text, and the sets default and all.
passes: default

workers: null  # Ray actors. null is every CPU in the cluster, and 0 runs without Ray.
out: null  # The run folder. null is a new one under runs/.
resume: false  # true continues or extends the run in out, with the keys that it had.

copt: ""  # Extra clang flags, split as a shell would.

target: ""  # Another machine's triple, such as thumbv7em-none-eabi, riscv32-none-elf or wasm32-wasi.
cpu: ""  # Its core or instruction set, such as cortex-m4 or rv32imac.
sysroot: ""  # The folder that holds its C library's include or usr/include.

engine: llvmlite  # Or system, for an installed LLVM and its clang, or system-19 to name a version.

# How to run your own program, so that winners are checked on real input.
program:
  args: ""  # Split as a shell would.
  stdin: ""  # A file.
  inputs: ""  # Files to copy into the scratch folder where it runs.
  outputs: ""  # Files that it writes there.

# A shell command that exits 0 if a candidate is correct: check="qemu-arm {}". {} is the program,
# or the object if that does not link alone. {}.o is always the object. Without {}, it runs after
# the searches with CGRAY_RUN set, and must rebuild your project through cgray-cc and test it.
check: ""
check_local: false  # true runs it only on this machine, one at a time, as a board on the desk needs.
check_seconds: 600.0  # The limit for one run of it.

# For one evaluation. A candidate that passes a limit is logged as timeout or oom.
limits:
  seconds: 30.0
  memory_mb: 4096
