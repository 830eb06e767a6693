#pragma once

#include "files/folder.h"
#include "javascript.h"

namespace weft::wasm {

// Files that JavaScript reads: `Folder` in web/src/source.ts.
class JsFolder final : public Folder {
 public:
  explicit JsFolder(val js) : js_(std::move(js)) {}
  Task<std::shared_ptr<const ByteSource>> open(std::string name) const override;

 private:
  val js_;
};

}  // namespace weft::wasm
