detour: 4  # How many random passes lead off a plateau.
lookahead: 128  # How many candidates may await their scores.
