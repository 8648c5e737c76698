optimizer: DiscreteLenglerOnePlusOne  # Or NGOpt, which chooses one for the problem.
horizon: 2000  # How many evaluations NGOpt plans for. It does not end the search.
before: 6  # How many slots precede clang's pipeline. Each holds an action or nothing.
after: 18  # How many follow it.
lookahead: 8  # How many candidates may await their scores. Give it 4 for each worker.
