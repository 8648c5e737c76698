// A catalogue is built, saved in several encodings, loaded again, and queried with XPath.
#include <map>
#include <sstream>
#include <string>

#include "pugixml.hpp"
#include "report.h"

namespace {

const char *const queries[] = {
    "count(//item[@price > $limit])",
    "sum(//shelf[position() mod 2 = 1]/item/@price) div 4",
    "concat(name(/*), '-', substring(//item[last()], 2, 5), translate(//item[3], 'abc', 'XY'))",
    "normalize-space(//item[contains(., 'a') and not(@price < 100)]/following::item[1])",
    "round(string-length(//item[2]/ancestor::shelf) * 1.5) + count(//item | //shelf/@id)",
    "boolean(//item[starts-with(., 'b')]/preceding-sibling::*)",
    "//item[@price >",
};

void fill(pugi::xml_node root) {
  for (int id = 0; id < 6; id++) {
    pugi::xml_node shelf = root.append_child("shelf");
    shelf.append_attribute("id") = id;
    for (int left = 2 + random_word() % 8; left; left--) {
      std::string title(4 + random_word() % 30, ' ');
      random_text(title.data(), title.size());
      pugi::xml_node item = shelf.prepend_child("item");
      item.append_attribute("price") = random_word() % 4000 / 8.0;
      item.text() = (title + " <\xc3\xa9&>").c_str();
    }
  }
  root.append_copy(root.first_child()).remove_attribute("id");
  root.remove_child(root.first_child());
}

void ask(const pugi::xml_document &document) {
  pugi::xpath_variable_set variables;
  variables.set("limit", static_cast<double>(random_word() % 500));
  for (const char *query : queries) {
    try {
      record_text(pugi::xpath_query(query, &variables).evaluate_string(document).c_str());
    } catch (const pugi::xpath_exception &error) {
      record_text(error.what());
    }
  }
  std::map<std::string, double> prices;
  for (const pugi::xpath_node &found : document.select_nodes("//item"))
    prices[found.node().child_value()] += found.node().attribute("price").as_double();
  for (const auto &[title, price] : prices) record_word(title.size() + price * 8);
}

}  // namespace

int main() {
  for (auto encoding : {pugi::encoding_utf8, pugi::encoding_utf16_be, pugi::encoding_utf32_le}) {
    pugi::xml_document written, loaded;
    fill(written.append_child("catalogue"));
    std::stringstream stream;
    written.save(stream, "  ", pugi::format_default | pugi::format_write_bom, encoding);
    const std::string bytes = stream.str();
    record(bytes.data(), bytes.size());
    REQUIRE(loaded.load(stream, pugi::parse_full));
    ask(loaded);
    record_text(loaded.load_buffer(bytes.data(), bytes.size() / 8 * 4).description());
  }
  return verdict(0xa9d9b647);
}
