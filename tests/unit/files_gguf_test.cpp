#include <cstring>
#include <numeric>

#include "file_fixtures.h"
#include "files/gguf.h"
#include "files/gguf_writer.h"
#include "files/local_folder.h"

namespace weft {
namespace {

using testing::ElementsAre;

Metadata every_type() {
  Metadata metadata;
  const auto add = [&]<class T>(const std::string& key, T value) {
    metadata.set(key, value);
    metadata.set(key + "s", std::vector<T>{value, T{}});
  };
  add("u8", uint8_t{200});
  add("i8", int8_t{-100});
  add("u16", uint16_t{60000});
  add("i16", int16_t{-30000});
  add("u32", UINT32_MAX);
  add("i32", INT32_MIN);
  add("u64", UINT64_MAX);
  add("i64", INT64_MIN);
  add("f32", 0.1F);
  add("f64", 1e300);
  add("bool", true);
  add("string", std::string("a\0é", 4));
  add("array", MetadataArray{std::vector<float>{1, 2}});
  return metadata;
}

StoredTensor ramp(std::vector<uint64_t> shape, TensorType type) {
  std::vector<float> values(std::reduce(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()));
  std::iota(values.begin(), values.end(), -5.0F);
  return store_floats(values, shape, type);
}

StoredTensors every_format() {
  return {{"bf16", ramp({3}, TensorType::bf16)},        {"empty", ramp({0, 4}, TensorType::f32)},
          {"f16", ramp({1, 2, 3, 1}, TensorType::f16)}, {"f32", ramp({5}, TensorType::f32)},
          {"q4_0", ramp({3, 32}, TensorType::q4_0)},    {"q8_0", ramp({1, 64}, TensorType::q8_0)},
          {"whole", ramp({16}, TensorType::f32)}};  // needs no padding, so every byte of the file counts
}

Gguf parse(std::string_view bytes) { return read_gguf(source_of(bytes), "m.gguf").get(); }

template <class T>
std::string patched(std::string bytes, size_t at, T value) {
  std::memcpy(&bytes[at], &value, sizeof(T));
  return bytes;
}

class GgufFile : public ScratchFolder {
 protected:
  std::string write(const Metadata& metadata, const StoredTensors& tensors, const std::string& name = "m.gguf") {
    std::vector<TensorLayout> layouts;
    std::string data;
    for (const auto& [key, tensor] : tensors) {
      layouts.push_back({key, tensor.type, tensor.shape});
      data += contents_of(*tensor.bytes);
    }
    GgufWriter writer(folder / name, metadata, layouts);
    for (size_t at = 0; at < data.size(); at += 1001) {
      writer.write(std::as_bytes(std::span(std::string_view(data).substr(at, 1001))));
    }
    writer.commit();
    return load(name);
  }

  void write_part(uint16_t part, const std::string& tensor) {
    Metadata metadata;
    metadata.set("split.no", part);
    metadata.set("split.count", uint16_t{2});
    metadata.set("split.tensors.count", 2);
    metadata.set("from", tensor);
    write(metadata, {{tensor, ramp({2}, TensorType::f32)}}, "m-0000" + std::to_string(part + 1) + "-of-00002.gguf");
  }
};

TEST(Metadata, ConvertsNumbersThatFit) {
  const Metadata metadata = every_type();
  EXPECT_EQ(metadata.get<uint32_t>("u8"), 200U);
  EXPECT_EQ(metadata.get<float>("i8"), -100);
  EXPECT_THAT(metadata.get<std::vector<int64_t>>("i16s"), ElementsAre(-30000, 0));
  EXPECT_THAT(metadata.get<std::vector<bool>>("bools"), ElementsAre(true, false));
  EXPECT_EQ(metadata.get<uint32_t>("absent", 7), 7U);
  EXPECT_EQ(metadata.find<bool>("absent"), std::nullopt);
}

TEST(Metadata, ErrorsNameTheKey) {
  const Metadata metadata = every_type();
  EXPECT_FAILS(metadata.get<bool>("absent"), "metadata absent is missing");
  EXPECT_FAILS(metadata.get<uint32_t>("i8", 0), "i8 is out of range: -100");
  EXPECT_FAILS(metadata.get<float>("f64"), "f64 is out of range");
  EXPECT_FAILS(metadata.get<int32_t>("f32"), "f32 has a real number where an integer is needed");
  EXPECT_FAILS(metadata.get<std::vector<std::string>>("u8s"), "u8s has an integer where a string");
}

TEST(Metadata, KeepsItsOrder) {
  Metadata metadata;
  for (const char* key : {"c", "b", "a"}) metadata.set(key, key);
  metadata.erase("c");
  metadata.set("b", "new");
  EXPECT_THAT(metadata.entries(), ElementsAre(testing::Key("b"), testing::Key("a")));
  EXPECT_EQ(metadata.get<std::string>("b") + metadata.get<std::string>("a"), "newa");
}

TEST_F(GgufFile, RoundTrips) {
  for (const uint32_t alignment : {8U, 32U, 4096U}) {
    Metadata metadata = every_type();
    metadata.set("general.alignment", alignment);
    const std::string bytes = write(metadata, every_format());
    const Gguf gguf = parse(bytes);
    EXPECT_TRUE(gguf.metadata == metadata);
    for (const auto& [name, tensor] : every_format()) {
      EXPECT_EQ(gguf.tensors.at(name).shape, tensor.shape);
      EXPECT_EQ(read_floats(gguf.tensors.at(name)).get(), read_floats(tensor).get());
    }
    EXPECT_EQ(write(gguf.metadata, gguf.tensors), bytes);
  }
}

TEST_F(GgufFile, ReadsALargeHeaderInAFewSuspendingReads) {
  Metadata metadata;
  metadata.set("tokens", std::vector<std::string>(200000, std::string(20, 't')));
  const StoredTensor tensor = ramp({1100, 1024}, TensorType::bf16);
  const auto source = std::make_shared<SuspendingSource>(write(metadata, {{"t", tensor}}));
  const Gguf gguf = source->finish(read_gguf(source, "m.gguf"));
  EXPECT_LE(source->reads, 3);
  EXPECT_TRUE(gguf.metadata == metadata);
  EXPECT_TRUE(source->finish(read_floats(gguf.tensors.at("t"))) == read_floats(tensor).get());
}

TEST_F(GgufFile, EveryTruncationIsRefused) {
  const std::string bytes = write(every_type(), every_format());
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_FAILS(parse(bytes.substr(0, size)), "corrupt_file: m.gguf");
}

TEST_F(GgufFile, CorruptionIsRefusedOrStaysInBounds) {
  const std::string bytes = write(every_type(), every_format());
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    refused += !error_of([&] {
                  for (const auto& [name, tensor] : parse(corrupted(bytes, bytes.size(), random)).tensors) {
                    ASSERT_EQ(read_floats(tensor).get().size(),
                              std::reduce(tensor.shape.begin(), tensor.shape.end(), uint64_t{1}, std::multiplies()));
                  }
                }).empty();
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(GgufFile, NamesWhatIsWrong) {
  const std::string bytes =
      write({}, {{"aaa", ramp({2, 32}, TensorType::q4_0)}, {"bbb", ramp({2, 32}, TensorType::f32)}});
  const size_t row = bytes.find("aaa") + 7;  // then the rows, the type and the offset
  const size_t second = bytes.find("bbb");
  EXPECT_EQ(parse(patched(bytes, 4, 2U)).tensors.size(), 2U);
  EXPECT_FAILS(parse(patched(bytes, 4, 4U)), "unsupported: m.gguf is GGUF version 4");
  EXPECT_FAILS(parse(patched(bytes, 4, 3U << 24U)), "big-endian");
  EXPECT_FAILS(parse(patched(bytes, 8, UINT64_MAX)), "the limit is 65536");
  EXPECT_FAILS(parse(patched(bytes, row, uint64_t{31})), "aaa has rows of 31 values");
  EXPECT_FAILS(parse(patched(bytes, row + 8, uint64_t{1} << 59U)), "impossibly large");
  EXPECT_FAILS(parse(patched(bytes, row + 16, 22U)), "unsupported: m.gguf: tensor aaa has type IQ2_S");
  EXPECT_FAILS(parse(patched(bytes, row + 20, uint64_t{1})), "not aligned");
  EXPECT_FAILS(parse(patched(bytes, row + 20, uint64_t{32})), "overlaps");
  EXPECT_FAILS(parse(patched(bytes, row + 20, UINT64_MAX - 31)), "passes the end");
  EXPECT_FAILS(parse(std::string(bytes).replace(second, 3, "aaa")), "aaa appears twice");
  EXPECT_FAILS(parse("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
  EXPECT_FAILS(parse("<!DOCTYPE html>"), "web page");
}

TEST_F(GgufFile, LimitsNesting) {
  MetadataArray array;
  for (int depth = 0; depth < 8; ++depth) array = {std::vector<MetadataArray>(1, array)};
  Metadata metadata;
  metadata.set("deep", array);
  EXPECT_FAILS(parse(write(metadata, {})), "nested more than 8");
}

TEST_F(GgufFile, JoinsParts) {
  const auto read = [&](const char* name) { return read_gguf(LocalFolder(folder), name).get(); };
  write_part(0, "a");
  EXPECT_FAILS(read("m-00001-of-00002.gguf"), "m-00002-of-00002.gguf is missing");
  EXPECT_FAILS(parse(load("m-00001-of-00002.gguf")), "only one of the 2 parts");
  write_part(1, "a");
  EXPECT_FAILS(read("m-00001-of-00002.gguf"), "tensor a is also in an earlier part");
  write_part(1, "b");
  const Gguf whole = read("m-00002-of-00002.gguf");
  EXPECT_THAT(whole.tensors, ElementsAre(testing::Key("a"), testing::Key("b")));
  EXPECT_EQ(whole.metadata.entries().size(), 1U);
  EXPECT_EQ(whole.metadata.get<std::string>("from"), "a");
  save("m-00002-of-00002.gguf", load("m-00001-of-00002.gguf"));
  EXPECT_FAILS(read("m-00001-of-00002.gguf"), "is not part 2 of 2");
}

TEST_F(GgufFile, AnUnfinishedWriteLeavesNothing) {
  const std::vector<TensorLayout> layouts = {{"t", TensorType::f32, {2}}};
  EXPECT_THROW(GgufWriter(folder / "m.gguf", {}, layouts).commit(), std::logic_error);
  EXPECT_THROW(GgufWriter(folder / "m.gguf", {}, layouts).write(std::vector<std::byte>(9)), std::logic_error);
  EXPECT_TRUE(is_empty(folder));
}

}  // namespace
}  // namespace weft
