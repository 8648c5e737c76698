/* Renders Markdown as HTML, with the usual extensions and typographic punctuation. */
#include "autolink.c"
#include "buffer.c"
#include "document.c"
#include "escape.c"
#include "html.c"
#include "html_blocks.c"
#include "html_smartypants.c"
#include "stack.c"

#include "driver.h"

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;) {
    hoedown_renderer *renderer = hoedown_html_renderer_new(0, 0);
    hoedown_document *document =
        hoedown_document_new(renderer, HOEDOWN_EXT_BLOCK | HOEDOWN_EXT_SPAN, 16);
    hoedown_buffer *html = hoedown_buffer_new(1 << 16), *smart = hoedown_buffer_new(1 << 16);
    hoedown_document_render(document, html, (uint8_t *)input, input_size);
    hoedown_html_smartypants(smart, html->data, html->size);
    fold_bytes(smart->data, smart->size);
    hoedown_buffer_free(smart);
    hoedown_buffer_free(html);
    hoedown_document_free(document);
    hoedown_html_renderer_free(renderer);
  }
  return driver_finish();
}
