/* A configuration tool writes documents in every style, reads them back, and meets damaged ones. */
#include <string.h>

#include "report.h"
#include "yaml.h"

static uint8_t text[40000];

static int add_scalar(yaml_document_t *document) {
  static const char *const oddities[] = {"\n", ": ", "\"", "'", "\t", "\xc3\xa9", " #", "zz"};
  char value[100];
  int length = 3 + random_word() % 90;
  random_text(value, length);
  const char *oddity = oddities[random_word() % 8];
  memcpy(value + random_word() % (length - 2), oddity, strlen(oddity));
  return yaml_document_add_scalar(document, NULL, (uint8_t *)value, length, random_word() % 6);
}

static int add_node(yaml_document_t *document, int depth) {
  if (!depth) return add_scalar(document);
  int is_list = random_word() & 1, style = random_word() % 3, child = 0;
  uint8_t *tag = random_word() % 4 ? NULL : (uint8_t *)"!part";
  int node = is_list ? yaml_document_add_sequence(document, tag, style)
                     : yaml_document_add_mapping(document, tag, style);
  for (int left = 1 + random_word() % 4; left; left--) {
    /* A child that is used twice gets an anchor. */
    if (!child || random_word() % 5) child = add_node(document, depth - 1);
    if (is_list) REQUIRE(yaml_document_append_sequence_item(document, node, child));
    else REQUIRE(yaml_document_append_mapping_pair(document, node, add_scalar(document), child));
  }
  return node;
}

static size_t write_document(void) {
  yaml_version_directive_t version = {1, 1};
  yaml_document_t document;
  yaml_emitter_t emitter;
  size_t size;
  uint32_t choice = random_word();
  REQUIRE(yaml_document_initialize(&document, choice & 1 ? &version : NULL, NULL, NULL, 1, 1));
  add_node(&document, 1 + random_word() % 3);
  REQUIRE(yaml_emitter_initialize(&emitter));
  yaml_emitter_set_output_string(&emitter, text, sizeof text, &size);
  yaml_emitter_set_unicode(&emitter, choice & 2);
  yaml_emitter_set_encoding(&emitter, choice & 12 ? YAML_UTF8_ENCODING : YAML_UTF16LE_ENCODING);
  REQUIRE(yaml_emitter_dump(&emitter, &document) && yaml_emitter_close(&emitter));
  yaml_emitter_delete(&emitter);
  return size;
}

static int read_document(size_t size) {
  yaml_parser_t parser;
  yaml_document_t document;
  REQUIRE(yaml_parser_initialize(&parser));
  yaml_parser_set_input_string(&parser, text, size);
  int loaded = yaml_parser_load(&parser, &document);
  if (loaded) {
    for (yaml_node_t *node = document.nodes.start; node < document.nodes.top; node++) {
      record_text((char *)node->tag);
      if (node->type == YAML_SCALAR_NODE) record(node->data.scalar.value, node->data.scalar.length);
    }
    yaml_document_delete(&document);
  } else {
    record_text(parser.problem);
  }
  yaml_parser_delete(&parser);
  return loaded;
}

int main(void) {
  for (int round = 0; round < 40; round++) {
    size_t size = write_document();
    record(text, size);
    REQUIRE(read_document(size));
    text[random_word() % size] = "[{:*\"%!&"[round % 8];
    record_word(read_document(size));
  }
  return verdict(0xba7d3176);
}
