/* Reformats a YAML stream, by passing the parser's events to the emitter. */

/* The private header has no include guard, so each file gets its own name for its one type. */
#define yaml_string_t api_string_t
#include "api.c"
#undef yaml_string_t
#define yaml_string_t reader_string_t
#include "reader.c"
#undef yaml_string_t
#define yaml_string_t scanner_string_t
#include "scanner.c"
#undef yaml_string_t
#define yaml_string_t parser_string_t
#include "parser.c"
#undef yaml_string_t
#define yaml_string_t writer_string_t
#include "writer.c"
#undef yaml_string_t
#define yaml_string_t emitter_string_t
#include "emitter.c"

#include "driver.h"

static int on_output(void *unused, unsigned char *data, size_t size) {
  fold_bytes(data, size);
  return 1;
}

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;) {
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    REQUIRE(yaml_parser_initialize(&parser) && yaml_emitter_initialize(&emitter));
    yaml_parser_set_input_string(&parser, (unsigned char *)input, input_size);
    yaml_emitter_set_output(&emitter, on_output, NULL);
    for (int ended = 0; !ended;) {
      yaml_event_t event;
      REQUIRE(yaml_parser_parse(&parser, &event));
      ended = event.type == YAML_STREAM_END_EVENT;
      REQUIRE(yaml_emitter_emit(&emitter, &event));
    }
    yaml_emitter_delete(&emitter);
    yaml_parser_delete(&parser);
  }
  return driver_finish();
}
