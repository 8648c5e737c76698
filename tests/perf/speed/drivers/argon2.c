/* Hashes passwords with the portable code. Each line is: type, passes, KiB, lanes and password. */
#include "src/core.c" /* First, as it sets a feature macro for the C library. */
#include "src/argon2.c"
#include "src/blake2/blake2b.c"
#include "src/encoding.c"
#include "src/ref.c"

#include "driver.h"

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;)
    for (char *at = input, *end; (end = strchr(at, '\n')); at = end + 1) {
      int type = strtol(at, &at, 10), passes = strtol(at, &at, 10);
      int memory = strtol(at, &at, 10), lanes = strtol(at, &at, 10);
      char encoded[256];
      REQUIRE(!argon2_hash(passes, memory, lanes, at + 1, end - at - 1, &checksum, sizeof checksum,
                           NULL, 32, encoded, sizeof encoded, type, ARGON2_VERSION_NUMBER));
      fold_bytes(encoded, strlen(encoded));
    }
  return driver_finish();
}
