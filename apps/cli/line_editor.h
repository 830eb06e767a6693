#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>

namespace weft::cli {

// Reads lines from the terminal with editing keys and a history, which is not saved. It draws on stderr.
class LineEditor {
 public:
  LineEditor();

  // Nothing after Ctrl-D, and an empty line after Ctrl-C.
  std::optional<std::string> read();

 private:
  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
};

}  // namespace weft::cli
