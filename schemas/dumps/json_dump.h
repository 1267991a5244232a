// Reads JSON into the same plain values as a pickle.
#pragma once

#include <memory>
#include <string_view>

#include "schemas/dumps/plain_data.h"

namespace hangscope {

class JsonReader {
 public:
  JsonReader();
  ~JsonReader();

  // Replaces what `data` held. Its strings last until the next call. Throws Error.
  Value Read(std::string_view bytes, PlainData& data);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace hangscope
