/* For each message: agrees on a key, encrypts and signs, then verifies and decrypts. The input is
   the number of messages, their sizes, and their bytes. */
#include <monocypher.c>

#include "driver.h"

static void exchange(const uint8_t *message, size_t size) {
  static uint8_t sealed[INPUT_LIMIT], opened[INPUT_LIMIT];
  uint8_t seeds[64], public_key[32], key[32], mac[16], nonce[24] = {0};
  uint8_t signing_key[64], signer[32], signature[64];
  crypto_blake2b_keyed(seeds, sizeof seeds, (uint8_t *)&checksum, sizeof checksum, message, size);
  crypto_x25519_public_key(public_key, seeds);
  crypto_x25519(key, seeds + 32, public_key);
  crypto_aead_lock(sealed, mac, key, nonce, NULL, 0, message, size);
  crypto_eddsa_key_pair(signing_key, signer, seeds);
  crypto_eddsa_sign(signature, signing_key, sealed, size);
  REQUIRE(!crypto_eddsa_check(signature, signer, sealed, size));
  REQUIRE(!crypto_aead_unlock(opened, mac, key, nonce, NULL, 0, sealed, size));
  REQUIRE(!memcmp(opened, message, size));
  fold_bytes(mac, sizeof mac);
  fold_bytes(signature, sizeof signature);
}

int main(int argc, char **argv) {
  int rounds = driver_start(argc, argv), count = take_integer();
  const int64_t *sizes = take_bytes(count * sizeof *sizes);
  while (rounds--) {
    const uint8_t *message = (const uint8_t *)(sizes + count);
    for (int i = 0; i < count; message += sizes[i++]) exchange(message, sizes[i]);
  }
  return driver_finish();
}
