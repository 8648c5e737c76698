/* A secure update: unlock a key, agree on a session, then decrypt and verify a signed payload. */
#include <string.h>

#include "monocypher.h"
#include "report.h"

static uint8_t payload[1500], sealed[1500], opened[1500];

static void unlock_key(uint8_t key[32]) {
  static uint64_t work[16 * 128];
  uint8_t password[12], salt[16];
  random_bytes(password, sizeof password);
  random_bytes(salt, sizeof salt);
  crypto_argon2_config config = {random_word() % 3, 16, 2, 1};
  crypto_argon2_inputs inputs = {password, salt, sizeof password, sizeof salt};
  crypto_argon2(key, 32, work, config, inputs, crypto_argon2_no_extras);
}

static void agree(uint8_t session[32]) {
  uint8_t ours[32], theirs[32], our_public[32], their_public[32], one[32], other[32];
  unlock_key(ours);
  random_bytes(theirs, 32);
  crypto_x25519_public_key(our_public, ours);
  crypto_x25519_public_key(their_public, theirs);
  crypto_x25519(one, ours, their_public);
  crypto_x25519(other, theirs, our_public);
  REQUIRE(!crypto_verify32(one, other));
  crypto_blake2b_keyed(session, 32, one, 32, our_public, 32);
}

int main(void) {
  for (int round = 0; round < 3; round++) {
    uint8_t session[32], seed[32], secret[64], public[32], signature[64], nonce[24], tag[16];
    size_t size = 100 + random_word() % 1400;
    agree(session);
    random_bytes(payload, size);
    random_bytes(seed, sizeof seed);
    random_bytes(nonce, sizeof nonce);
    crypto_eddsa_key_pair(secret, public, seed);
    crypto_eddsa_sign(signature, secret, payload, size);
    crypto_aead_lock(sealed, tag, session, nonce, signature, 64, payload, size);
    REQUIRE(!crypto_aead_unlock(opened, tag, session, nonce, signature, 64, sealed, size));
    REQUIRE(!memcmp(opened, payload, size) && !crypto_eddsa_check(signature, public, opened, size));
    record(sealed, size);
    record(signature, sizeof signature);
    record(tag, sizeof tag);
    opened[random_word() % size] ^= 1;
    sealed[random_word() % size] ^= 1;
    REQUIRE(crypto_eddsa_check(signature, public, opened, size));
    REQUIRE(crypto_aead_unlock(opened, tag, session, nonce, signature, 64, sealed, size));
  }
  return verdict(0xcad80edb);
}
