/* Each mode of the cipher in both directions, and bcrypt's key schedule. */
#include "driver.h"
#include "blf.h"

int main(void) {
  static blf_ctx cipher;
  static uint32_t words[1024];
  uint8_t key[56], vector[8], *bytes = (uint8_t *)words;
  for (int length = 1; length <= 56; length += 11) {
    fill(key, sizeof key), fill(vector, sizeof vector), fill(bytes, sizeof words);
    blf_key(&cipher, key, length);
    Blowfish_expandstate(&cipher, bytes, 19, key, length);
    show("schedule", &cipher, sizeof cipher);
    blf_enc(&cipher, words, COUNT(words) / 2);
    blf_ecb_encrypt(&cipher, bytes, sizeof words);
    blf_cbc_encrypt(&cipher, vector, bytes, sizeof words);
    show("encrypted", words, sizeof words);
    blf_cbc_decrypt(&cipher, vector, bytes, sizeof words);
    blf_ecb_decrypt(&cipher, bytes, sizeof words);
    blf_dec(&cipher, words, COUNT(words) / 2);
    show("decrypted", words, sizeof words);
  }
}
