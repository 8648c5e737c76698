/* Encodes and decodes images with flat, smooth and noisy parts, in memory and through a file. */
#include "driver.h"
#include "qoi.h"

static uint8_t pixels[120 * 90 * 4];

int main(void) {
  for (int channels = 3; channels <= 4; channels++) {
    qoi_desc image = {120, 90, channels, QOI_SRGB}, found;
    for (int at = channels, kind = 0; at < 120 * 90 * channels; at++) {
      if (at % channels == 0 && !below(40)) kind = below(5);
      int changes[] = {0, below(3) - 1, below(9) - 4, below(256), below(2) * 128};
      pixels[at] = pixels[at - channels] + (at % channels < 3 || kind == 3 ? changes[kind] : 0);
    }
    int size;
    uint8_t *packed = qoi_encode(pixels, &image, &size);
    show("packed", packed, size);
    for (int wanted = 3; wanted <= 4; wanted++)
      show("pixels", qoi_decode(packed, size - 50 * below(2), &found, wanted), 120 * 90 * wanted);
    printf("%d\n", qoi_write("image.qoi", pixels, &image));
    show("file", qoi_read("image.qoi", &found, 0), 120 * 90 * channels);
    show("header", &found, 10);
    packed[channels == 3 ? 0 : 12] = image.channels = 9;
    printf("%d %d %d\n", !qoi_decode(packed, size, &found, 0), !qoi_encode(pixels, &image, &size),
           !qoi_read("missing.qoi", &found, 0));
  }
}
