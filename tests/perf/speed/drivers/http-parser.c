/* Parses a connection's requests as they would arrive, a packet at a time, and splits each URL. */
#include "http_parser.c"

#include "driver.h"

enum { PACKET = 1460 };

static const char *url_start, *url_end;

static int on_span(http_parser *parser, const char *at, size_t length) {
  fold((uint64_t)(at - input) << 32 | length);
  return 0;
}

static int on_url(http_parser *parser, const char *at, size_t length) {
  if (!url_start) url_start = at;
  url_end = at + length;
  return 0;
}

static int on_message(http_parser *parser) {
  struct http_parser_url url;
  http_parser_url_init(&url);
  REQUIRE(!http_parser_parse_url(url_start, url_end - url_start, 0, &url));
  fold_bytes(&url, sizeof url);
  fold(parser->method << 16 | parser->flags << 1 | http_should_keep_alive(parser));
  url_start = NULL;
  return 0;
}

int main(int argc, char **argv) {
  http_parser_settings settings = {
      .on_url = on_url,
      .on_header_field = on_span,
      .on_header_value = on_span,
      .on_body = on_span,
      .on_message_complete = on_message,
  };
  for (int rounds = driver_start(argc, argv); rounds--;) {
    http_parser parser;
    http_parser_init(&parser, HTTP_REQUEST);
    for (size_t at = 0; at < input_size; at += PACKET) {
      size_t size = input_size - at < PACKET ? input_size - at : PACKET;
      REQUIRE(http_parser_execute(&parser, &settings, input + at, size) == size);
    }
  }
  return driver_finish();
}
