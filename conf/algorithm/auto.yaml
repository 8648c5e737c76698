library: true  # Start from sequences, and priors for parameters, that were mined on other programs.
library_file: ""  # One that `cgray mine` wrote, in place of the shipped one.
variants: true  # Use other parameters and nestings of passes, as the library and the short start do.
functions: true  # Give each function further passes of its own, or with GCC its own flags.
inlining: true  # Decide inlining for each callee and call.
codegen: true  # Choose code generation options, with objective=size.
learning: true  # Mutate more with the passes that have helped.
lookahead: 64  # How many candidates may await their scores. Give it 32 for each worker.
