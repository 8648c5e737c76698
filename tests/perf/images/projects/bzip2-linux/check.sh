# Both directions must match the samples that come with bzip2, and a cut file must be refused.
set -e
program=$(realpath "$1")
cd "$(dirname "$0")/vendor"
for n in 1 2 3; do
  "$program" -$n < sample$n.ref | cmp - sample$n.bz2
  "$program" -d < sample$n.bz2 | cmp - sample$n.ref
done
"$program" -ds < sample3.bz2 | cmp - sample3.ref
"$program" -t sample1.bz2
if head -c 9000 sample1.bz2 | "$program" -t 2> /dev/null; then exit 1; fi
"$program" -9 -c sample2.ref | cksum
