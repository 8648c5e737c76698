/* Parses requests, responses and URLs, whole and damaged, in uneven pieces. */
#include "driver.h"
#include "http_parser.h"

static int event(http_parser *parser) {
  printf("%d.%d %s %d %d %d\n", parser->http_major, parser->http_minor,
         http_method_str(parser->method), parser->status_code, parser->flags,
         http_should_keep_alive(parser));
  return 0;
}
static int data(http_parser *parser, const char *text, size_t size) {
  printf("[%.*s]", (int)size, text);
  return 0;
}

static const char *const messages[] = {
    "GET /a/b?c=1#d HTTP/1.1\r\nHost: example.org\r\nConnection: keep-alive, x\r\n\r\n",
    "POST http://u:p@example.org:80/ HTTP/1.0\r\nContent-Length: 5 \r\n\r\nhello",
    "PUT /x HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n"
    "a;n=v\r\n0123456789\r\n1\r\n!\r\n0\r\nTrailer: yes\r\n\r\n",
    "PROPPATCH * HTTP/1.1\r\nFolded: a\r\n b\r\nEmpty:\r\nProxy-Connection: close\r\n\r\n",
    "CONNECT example.org:443 HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\nrest",
    "M-SEARCH * HTTP/1.1\n\nMKCALENDAR / HTTP/1.1\n\nUNSUBSCRIBE / HTTP/1.1\n\nHEAD /\n\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhiHTTP/1.1 304\r\n\r\n",
    "HTTP/1.0 404 Not Found\r\nServer: s\r\n\r\nuntil the end",
};
static const char *const urls[] = {"https://me:pw@example.org:8443/p/q?r=s#t",
                                   "ftp://[fe80::1%25eth0]:21/", "/only?query", "host:99999"};

int main(void) {
  http_parser_settings settings;
  http_parser_settings_init(&settings);
  settings = (http_parser_settings){event, data, data, data, data, event, data, event, event, event};
  for (unsigned round = 0; round < 2000; round++) {
    char text[160];
    unsigned which = round % COUNT(messages);
    size_t size = strlen(strcpy(text, messages[which]));
    if (round >= 40) text[below(size)] = below(2) ? 1 + below(255) : "\r\n :0"[below(5)];
    http_parser parser = {0};
    http_parser_init(&parser, below(3) ? text[0] == 'H' ? HTTP_RESPONSE : HTTP_REQUEST : HTTP_BOTH);
    http_parser_pause(&parser, 0);
    for (size_t at = 0, step; at < size && !parser.http_errno && !parser.upgrade; at += step) {
      step = 1 + below(size - at);
      printf("%zu ", http_parser_execute(&parser, &settings, text + at, step));
    }
    http_parser_execute(&parser, &settings, NULL, 0);
    printf("%s %s %d %s\n", http_errno_name(parser.http_errno),
           http_errno_description(parser.http_errno), http_body_is_final(&parser),
           http_status_str(100 + round % 420));

    struct http_parser_url url;
    size = strlen(strcpy(text, urls[round % COUNT(urls)]));
    if (round >= 40) text[below(size)] = 33 + below(94);
    http_parser_url_init(&url);
    printf("%d ", http_parser_parse_url(text, size, round % 8 == 3, &url));
    show("url", &url, sizeof url);
  }
}
