#!/bin/sh
# Stores a small run in the current format. Never remake one whose format has been released.
# format-1-auto is the first release's `cgray search auto objective=size budget.evaluations=120`.
set -e
cd "$(dirname "$0")"
out=format-$(python -c 'from search.store.schema import FORMAT_VERSION as v; print(v)')
rm -rf "$out"
cgray sweep algorithms=random,greedy benchmark=words.c budget.evaluations=120 workers=0 out="$out"
rm -rf "$out/.lock" "$out/.pending"
