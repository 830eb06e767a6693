#include <algorithm>

#include "base/error.h"
#include "text/vocabulary_readers.h"

namespace weft {
namespace {

[[noreturn]] void fail_malformed() {
  fail(ErrorKind::corrupt_file, "tokenizer.model is truncated or is not a SentencePiece model");
}

// Walks the fields of one protocol buffer message.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool next() {
    if (rest_.empty()) return false;
    const uint64_t tag = take_varint();
    number = tag >> 3U;
    integer = 0;
    bytes = {};
    switch (tag & 7U) {
      case 0:
        integer = take_varint();
        break;
      case 1:
        bytes = take(8);
        break;
      case 2:
        bytes = take(take_varint());
        break;
      case 5:
        bytes = take(4);
        break;
      default:
        fail_malformed();
    }
    return true;
  }

  float real() const {
    float value = 0;
    if (bytes.size() != sizeof value) fail_malformed();
    std::ranges::copy(bytes, reinterpret_cast<char*>(&value));
    return value;
  }

  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) fail_malformed();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t take_varint() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    fail_malformed();
  }

  std::string_view rest_;
};

// Field numbers of sentencepiece_model.proto.
enum ModelField : uint8_t { kPiece = 1, kTrainer, kNormalizer };
enum PieceField : uint8_t { kText = 1, kScore, kType };
enum TrainerField : uint8_t { kModelType = 3, kWhitespaceAsSuffix = 24 };
enum NormalizerField : uint8_t { kCharacterMap = 2, kAddDummyPrefix, kRemoveExtraWhitespaces, kEscapeWhitespaces };
constexpr uint64_t kBpe = 2;

void read_piece(std::string_view message, Vocabulary& vocabulary) {
  vocabulary.pad(vocabulary.texts.size() + 1);
  vocabulary.scores.resize(vocabulary.texts.size());
  vocabulary.types.back() = TokenType::normal;
  for (Fields field(message); field.next();) {
    if (field.number == kText) vocabulary.texts.back() = field.bytes;
    if (field.number == kScore) vocabulary.scores.back() = field.real();
    if (field.number == kType) vocabulary.types.back() = token_type(static_cast<int64_t>(field.integer));
  }
}

// A number's value, or a string's length.
uint64_t setting(std::string_view message, uint64_t number, uint64_t fallback) {
  for (Fields field(message); field.next();) {
    if (field.number == number) fallback = field.integer + field.bytes.size();
  }
  return fallback;
}

void refuse(bool present, std::string_view feature) {
  if (present) fail(ErrorKind::unsupported, "tokenizer.model {}, which is not supported", feature);
}

}  // namespace

SentencePieceModel parse_sentencepiece(std::string_view bytes) {
  SentencePieceModel model;
  std::string_view trainer;
  std::string_view normalizer;
  for (Fields field(bytes); field.next();) {
    if (field.number == kPiece) read_piece(field.bytes, model.vocabulary);
    if (field.number == kTrainer) trainer = field.bytes;
    if (field.number == kNormalizer) normalizer = field.bytes;
  }
  if (model.vocabulary.texts.empty() || trainer.empty() || normalizer.empty()) fail_malformed();

  refuse(setting(trainer, kModelType, 1) != kBpe, "is a SentencePiece model other than BPE");
  refuse(setting(trainer, kWhitespaceAsSuffix, 0) != 0, "sets treat_whitespace_as_suffix");
  refuse(setting(normalizer, kCharacterMap, 0) != 0, "has normalization rules");
  refuse(setting(normalizer, kRemoveExtraWhitespaces, 1) != 0, "sets remove_extra_whitespaces");
  refuse(setting(normalizer, kEscapeWhitespaces, 1) == 0, "turns off escape_whitespaces");
  model.adds_prefix_space = setting(normalizer, kAddDummyPrefix, 1) != 0;
  return model;
}

}  // namespace weft
