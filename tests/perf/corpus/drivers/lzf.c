/* Round trips of many lengths. LZF's hash table starts with whatever the stack held, which may
   change the compressed bytes, so only what they expand to is shown. */
#include "driver.h"
#include "lzf.h"
#include "lzf_d.c"

static uint8_t text[40000], packed[44000], back[40000];

int main(void) {
  for (unsigned size = 1; size <= sizeof text; size += 1 + size / 3) {
    fill(text, size);
    unsigned length = lzf_compress(text, size, packed, sizeof packed);
    if (!length || lzf_decompress(packed, length, back, sizeof back) != size) return 1;
    if (size > 5000 && length > size * 3 / 4) return 2;
    show("text", back, size);
    printf("%u\n", lzf_compress(text, size, packed, size / 100));
  }
  printf("%u\n", lzf_compress(text, 0, packed, sizeof packed));
}
