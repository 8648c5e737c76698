library: true  # Start from recipes, and priors for parameters, that were mined on other programs.
library_file: ""  # One that `cgray mine` wrote, before the shipped one.
variants: true  # Use other parameters and nestings of passes, as the library and the short start do.
functions: true  # Give each function passes, parameters and code generation of its own.
inlining: true  # Decide inlining for each callee and call.
codegen: true  # Choose code generation options, with objective=size.
learning: true  # Try more often on one function what has helped the others.
lookahead: 64  # How many candidates may await their scores. Give it 8 for each worker.
