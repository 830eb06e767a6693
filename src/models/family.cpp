#include "models/family.h"

#include <array>
#include <string>

namespace weft {
namespace {

// Of those that share an architecture, the first runs its GGUF files.
constexpr std::array kFamilies = {&kLlama,  &kMistral, &kNanbeige, &kGpt2,   &kQwen2,  &kQwen3,
                                  &kQwen35, &kSmolLm3, &kPhi3,     &kGemma3, &kGemma4, &kLfm2};

const Family& find_family(std::string_view Family::* field, std::string_view name) {
  std::string known;
  for (const Family* family : kFamilies) {
    if (family->*field == name || (field == &Family::model_type && !name.empty() && family->multimodal_type == name))
      return *family;
    known.append(known.empty() ? "" : ", ").append(family->model_type);
  }
  fail(ErrorKind::unsupported, "architecture \"{:.60}\" is not supported (Weft runs {})", name, known);
}

}  // namespace

const Family& family_of_architecture(std::string_view architecture) {
  return find_family(&Family::architecture, architecture);
}

const Family& family_of_model_type(std::string_view model_type) { return find_family(&Family::model_type, model_type); }

}  // namespace weft
