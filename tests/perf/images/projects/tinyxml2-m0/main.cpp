// A settings store builds a document, prints it, parses it again, and edits a copy.
#include "report.h"
#include "tinyxml2.h"

using namespace tinyxml2;

namespace {

// Its constructor must run before main.
struct Device {
  unsigned serial = random_word();
} device;

class Recorder : public XMLVisitor {
  bool VisitEnter(const XMLElement &element, const XMLAttribute *attribute) override {
    record_text(element.Name());
    for (; attribute; attribute = attribute->Next()) record_text(attribute->Value());
    return true;
  }
  bool Visit(const XMLText &text) override {
    record_text(text.Value());
    return true;
  }
};

void fill(XMLElement *parent, int depth) {
  for (int left = 1 + random_word() % 4; left; left--) {
    char text[20] = "<&\"";
    random_text(text + 3, 1 + random_word() % 15);
    XMLElement *child = parent->InsertNewChildElement(left & 1 ? "sensor" : "group");
    child->SetAttribute("label", text);
    child->SetAttribute("limit", static_cast<int>(random_word() % 2000) - 1000);
    if (depth) {
      child->InsertNewComment(text + 3);
      fill(child, depth - 1);
    } else {
      child->InsertNewText(text)->SetCData(random_word() & 1);
    }
  }
}

void exercise(bool compact) {
  XMLDocument written, parsed(true, compact ? COLLAPSE_WHITESPACE : PRESERVE_WHITESPACE), copy;
  written.InsertFirstChild(written.NewDeclaration());
  XMLElement *root = written.NewElement("device");
  written.InsertEndChild(root);
  root->SetAttribute("serial", device.serial);
  fill(root, random_word() % 3);
  XMLPrinter printer(nullptr, compact);
  written.Print(&printer);
  record_text(printer.CStr());

  REQUIRE(parsed.Parse(printer.CStr()) == XML_SUCCESS);
  REQUIRE(parsed.RootElement()->UnsignedAttribute("serial") == device.serial);
  parsed.DeepCopy(&copy);
  XMLElement *sensor = copy.RootElement()->FirstChildElement("sensor");
  record_word(sensor->IntAttribute("limit"));
  sensor->DeleteAttribute("limit");
  sensor->DeleteChildren();
  Recorder recorder;
  copy.Accept(&recorder);

  REQUIRE(parsed.Parse(printer.CStr(), printer.CStrSize() - 20) != XML_SUCCESS);
  record_text(parsed.ErrorStr());
  REQUIRE(parsed.Parse("<a>&#x20ac;&#233;</a>") == XML_SUCCESS);
  parsed.Accept(&recorder);
}

}  // namespace

int main() {
  for (int round = 0; round < 12; round++) exercise(random_word() & 1);
  return verdict(0x6a195474);
}
