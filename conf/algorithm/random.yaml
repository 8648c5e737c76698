length: 24  # The most passes in a candidate, besides clang's pipeline.
lookahead: 256  # How many candidates may await their scores.
