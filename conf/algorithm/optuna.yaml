before: 6  # How many slots precede clang's pipeline. Each holds an action or nothing.
after: 18  # How many follow it.
lookahead: 8  # How many candidates may await their scores. Give it 4 for each worker.
