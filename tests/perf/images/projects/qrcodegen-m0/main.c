/* A badge shows codes for digits, capitals and free text. */
#include "qrcodegen.h"
#include "report.h"

enum { VERSION = 10, BYTES = qrcodegen_BUFFER_LEN_FOR_VERSION(VERSION) };

void display(const uint8_t *code);

static uint8_t code[BYTES], scratch[BYTES];
static char text[120];

int main(void) {
  for (int round = 0; round < 12; round++) {
    int length = 1 + random_word() % 110, kind = round & 3;
    random_text(text, length);
    for (int i = 0; i < length && kind < 2; i++) text[i] = (kind ? 'A' : '0') + (text[i] & 7);
    text[length] = 0;
    uint32_t choice = random_word();
    enum qrcodegen_Mask mask = choice & 4 ? qrcodegen_Mask_AUTO : (int)(choice >> 3 & 7);
    REQUIRE(qrcodegen_encodeText(text, scratch, code, choice & 3, 1, VERSION, mask, choice & 64));
    display(code);
  }
  return verdict(0x9564145e);
}
