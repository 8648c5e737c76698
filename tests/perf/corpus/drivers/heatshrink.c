/* Compresses in uneven pieces, with several window sizes. */
#include "driver.h"
#include "heatshrink_encoder.h"

static uint8_t text[12000], packed[16000];

static size_t drain(heatshrink_encoder *encoder, size_t at) {
  for (HSE_poll_res result = HSER_POLL_MORE; result == HSER_POLL_MORE;) {
    size_t got = 0;
    result = heatshrink_encoder_poll(encoder, packed + at, 1 + below(40), &got);
    at += got;
  }
  return at;
}

int main(void) {
  fill(text, sizeof text);
  printf("%d %d\n", !heatshrink_encoder_alloc(2, 1), !heatshrink_encoder_alloc(8, 8));
  for (int window = 5; window <= 13; window += 2) {
    heatshrink_encoder *encoder = heatshrink_encoder_alloc(window, 3 + window / 4);
    size_t taken, size = 0;
    for (size_t at = 0; at < sizeof text - 300; at += taken) {
      if (heatshrink_encoder_sink(encoder, text + at, 1 + below(300), &taken) < 0) return 1;
      size = drain(encoder, size);
    }
    while (heatshrink_encoder_finish(encoder) == HSER_FINISH_MORE) size = drain(encoder, size);
    show("packed", packed, size);
    printf("%d ", heatshrink_encoder_sink(encoder, text, 1, &taken));
    printf("%d ", heatshrink_encoder_sink(encoder, NULL, 1, &taken));
    printf("%d\n", heatshrink_encoder_poll(encoder, packed, 0, &taken));
    heatshrink_encoder_reset(encoder);
    heatshrink_encoder_free(encoder);
  }
}
