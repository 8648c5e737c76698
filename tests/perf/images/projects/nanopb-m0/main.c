/* A sensor encodes a report at each tick, and decodes it both whole and damaged. */
#include "cortex_m.h"
#include "messages.h"
#include "pb_decode.h"
#include "pb_encode.h"
#include "report.h"

static volatile unsigned ticks;
static Report sent, received;
static uint8_t wire[400], again[400];

void SysTick_Handler(void) { ticks++; }

static void measure(void) {
  memset(&sent, 0, sizeof sent);
  sent.serial = random_word();
  random_text(sent.name, random_word() & 7);
  for (int left = random_word() & 3; left >= 0; left--) {
    Sample *sample = &sent.samples[sent.samples_count++];
    sample->channel = random_word() >> 23;
    sample->change = (int32_t)random_word() >> 12;
    sample->has_time = random_word() & 1;
    random_bytes(&sample->time, sample->channel & 7);
  }
  sent.levels_count = random_word() & 7;
  random_bytes(sent.levels, sizeof sent.levels);
  sent.charging = random_word() & 1;
}

static size_t encode(const Report *report, uint8_t *to) {
  pb_ostream_t stream = pb_ostream_from_buffer(to, sizeof wire);
  REQUIRE(pb_encode(&stream, &Report_msg, report));
  return stream.bytes_written;
}

static bool decode(size_t size) {
  pb_istream_t stream = pb_istream_from_buffer(wire, size);
  return pb_decode(&stream, &Report_msg, &received);
}

int main(void) {
  start_systick(16000);
  for (unsigned round = 0; round < 100; round++) {
    while (ticks <= round) wait_for_interrupt();
    measure();
    size_t size = encode(&sent, wire);
    record(wire, size);
    REQUIRE(decode(size) && encode(&received, again) == size && !memcmp(wire, again, size));
    size_t at = random_word() & 31;
    wire[at] ^= 1 << (round & 7);
    record_word(decode(size));
  }
  return verdict(0x348e4f13);
}
