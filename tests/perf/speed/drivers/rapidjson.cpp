// Parses a JSON document into a tree, and writes it out both compact and indented.
#include "rapidjson/document.h"
#include "rapidjson/prettywriter.h"
#include "rapidjson/stringbuffer.h"

#include "driver.h"

using namespace rapidjson;

template <typename Printer> static void print(const Document &document) {
  StringBuffer buffer;
  Printer printer(buffer);
  REQUIRE(document.Accept(printer));
  fold_bytes(buffer.GetString(), buffer.GetSize());
}

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;) {
    Document document;
    REQUIRE(!document.Parse<kParseValidateEncodingFlag>(input).HasParseError());
    print<Writer<StringBuffer>>(document);
    print<PrettyWriter<StringBuffer>>(document);
  }
  return driver_finish();
}
