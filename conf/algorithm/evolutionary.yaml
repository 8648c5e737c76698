population: 24
tournament: 3  # How many members compete to be a parent.
crossover: 0.3  # The chance that a child has two parents.
mutations: 4  # The most changes to a child.
length: 60  # The most actions in a candidate.
lookahead: 32  # How many candidates may await their scores. Give it 2 for each worker.
