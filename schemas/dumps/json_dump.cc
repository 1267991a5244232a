#include "schemas/dumps/json_dump.h"

#include <simdjson.h>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

using simdjson::dom::element_type;

// `pending` holds the items of the containers under construction.
Value Convert(simdjson::dom::element element, PlainData& data, std::vector<Value>& pending) {
  const size_t first = pending.size();
  switch (element.type()) {
    case element_type::STRING:
      return Value::Text(element.get_string().value_unsafe());
    case element_type::INT64:
      return Value::Integer(element.get_int64().value_unsafe());
    case element_type::DOUBLE:
      return Value::Real(element.get_double().value_unsafe());
    case element_type::BOOL:
      return Value::Integer(element.get_bool().value_unsafe() ? 1 : 0);
    case element_type::ARRAY:
      for (const auto item : simdjson::dom::array(element))
        pending.push_back(Convert(item, data, pending));
      break;
    case element_type::OBJECT:
      for (const auto field : simdjson::dom::object(element)) {
        pending.push_back(Value::Text(field.key));
        pending.push_back(Convert(field.value, data, pending));
      }
      break;
    default:
      return {};
  }
  const Value container =
      data.NewContainer(element.is_array() ? Value::Kind::kList : Value::Kind::kDict);
  data.Append(container, std::span(pending).subspan(first));
  pending.resize(first);
  return container;
}

}  // namespace

struct JsonReader::Parser : simdjson::dom::parser {};

JsonReader::JsonReader() : parser_(std::make_unique<Parser>()) {}
JsonReader::~JsonReader() = default;

Value JsonReader::Read(std::string_view bytes, PlainData& data) {
  simdjson::dom::element root;
  const simdjson::error_code problem = parser_->parse(bytes.data(), bytes.size()).get(root);
  if (problem == simdjson::DEPTH_ERROR)
    throw Error("it is nested over {} deep", parser_->max_depth());
  if (problem == simdjson::UTF8_ERROR) throw Error("it is not UTF-8: save it as that");
  if (problem != simdjson::SUCCESS) throw Error("it is cut off or is not valid JSON");
  data.Clear();
  std::vector<Value> pending;
  return Convert(root, data, pending);
}

}  // namespace hangscope
