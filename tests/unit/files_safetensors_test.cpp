#include <numeric>

#include "file_fixtures.h"
#include "files/local_folder.h"
#include "files/safetensors.h"
#include "files/safetensors_writer.h"

namespace weft {
namespace {

using testing::ElementsAre;

StoredTensor tensor_of(const std::vector<float>& values, TensorType type = TensorType::f32) {
  return store_floats(values, {1, values.size()}, type);
}

std::string file_with(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + std::string(data_bytes, '\0');
}

Safetensors parse_safetensors(std::string_view bytes) {
  return read_safetensors(source_of(bytes), "m.safetensors").get();
}

class SafetensorsFile : public ScratchFolder {
 protected:
  std::string sample() {
    write_safetensors(folder / "sample", {{"a", tensor_of({1, 2, 3}, TensorType::bf16)},
                                          {"b", tensor_of({4, 5})},
                                          {"c", tensor_of({6}, TensorType::f16)},
                                          {"empty", tensor_of({})},
                                          {"scalar", store_floats(std::vector<float>{7}, {})}});
    return load("sample");
  }

  Safetensors read_with_index(const std::string& weight_map) {
    save(kCheckpointIndex, "\xef\xbb\xbf{\"weight_map\":\r\n" + weight_map + "}");
    return read_safetensors(LocalFolder(folder)).get();
  }
};

TEST_F(SafetensorsFile, RoundTripsThroughSuspendingReads) {
  const auto source = std::make_shared<SuspendingSource>(sample());
  const Safetensors file = source->finish(read_safetensors(source, "m.safetensors"));
  const auto values = [&](const char* name) { return source->finish(read_floats(*file.find(name))); };
  EXPECT_THAT(values("a"), ElementsAre(1, 2, 3));
  EXPECT_THAT(values("b"), ElementsAre(4, 5));
  EXPECT_THAT(values("c"), ElementsAre(6));
  EXPECT_THAT(values("empty"), ElementsAre());
  EXPECT_THAT(values("scalar"), ElementsAre(7));
  EXPECT_THAT(file.find("a")->shape, ElementsAre(1, 3));
  EXPECT_EQ(file.find("a")->type, TensorType::bf16);
  EXPECT_EQ(file.find("absent"), nullptr);
}

TEST_F(SafetensorsFile, EveryTruncationIsRefused) {
  const std::string bytes = sample();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FAILS(parse_safetensors(bytes.substr(0, size)), "corrupt_file: m.safetensors");
  }
}

TEST_F(SafetensorsFile, CorruptionIsRefusedOrStaysInBounds) {
  const std::string bytes = sample();
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    refused += !error_of([&] {
                  for (const auto& [name, tensor] : parse_safetensors(corrupted(bytes, bytes.size(), random)).tensors) {
                    ASSERT_EQ(read_floats(tensor).get().size(),
                              std::reduce(tensor.shape.begin(), tensor.shape.end(), uint64_t{1}, std::multiplies()));
                  }
                }).empty();
  }
  EXPECT_GT(refused, 1000);
}

TEST(Safetensors, OtherDtypesFailOnlyWhenNeeded) {
  const Safetensors file = parse_safetensors(file_with(R"({"__metadata__": {"format": "pt"},
      "mask": {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]},
      "w": {"dtype": "F32", "shape": [1], "data_offsets": [3, 7]}})",
                                                       7));
  EXPECT_THAT(read_floats(*file.find("w")).get(), ElementsAre(0));
  EXPECT_FAILS(file.find("mask"), "unsupported: tensor mask has dtype BOOL");
}

TEST(Safetensors, NamesWhatIsWrong) {
  const auto entry = [](const std::string& shape, const std::string& offsets) {
    return R"({"dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}";
  };
  const auto read = [](const std::string& tensor) {
    return parse_safetensors(file_with(R"({"w": )" + tensor + "}", 8));
  };
  EXPECT_FAILS(read("[]"), "tensor w has no valid dtype");
  EXPECT_FAILS(read(entry("[-2]", "[0, 8]")), "no valid shape");
  EXPECT_FAILS(read(entry("[2.5]", "[0, 8]")), "no valid shape");
  EXPECT_FAILS(read(entry("[2]", "[8, 0]")), "no valid data_offsets");
  EXPECT_FAILS(read(entry("[3]", "[0, 8]")), "has 8 bytes, but its shape needs 12");
  EXPECT_FAILS(read(entry("[4611686018427387906]", "[0, 8]")), "impossibly large");
  EXPECT_FAILS(read(entry("[1]", "[0, 4]")), "4 of its bytes belong to no tensor");
  EXPECT_FAILS(read(entry("[2]", "[0, 8]") + R"(, "x": )" + entry("[1]", "[4, 8]")), "tensor x overlaps");
  EXPECT_FAILS(parse_safetensors("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
}

TEST_F(SafetensorsFile, JoinsShardsAsTheIndexSays) {
  EXPECT_FAILS(read_safetensors(LocalFolder(folder)).get(), "neither model.safetensors nor");
  write_safetensors(folder / "one", {{"a", tensor_of({1})}, {"b", tensor_of({-1})}});
  write_safetensors(folder / "two", {{"b", tensor_of({2})}});
  const Safetensors whole = read_with_index(R"({"a": "one", "b": "two"})");
  EXPECT_THAT(read_floats(*whole.find("a")).get(), ElementsAre(1));
  EXPECT_THAT(read_floats(*whole.find("b")).get(), ElementsAre(2));
  EXPECT_FAILS(read_with_index(R"({"a": "three"})"), "three is missing");
  EXPECT_FAILS(read_with_index(R"({"a": "../one"})"), "leaves its folder");
  EXPECT_FAILS(read_with_index(R"({"a": 1})"), "no valid weight_map");
}

TEST_F(SafetensorsFile, CannotHoldBlocks) {
  const StoredTensors tensors = {{"q", tensor_of(std::vector<float>(32), TensorType::q4_0)}};
  EXPECT_FAILS(write_safetensors(folder / "out", tensors), "Q4_0, which safetensors cannot hold");
  EXPECT_TRUE(is_empty(folder));
}

}  // namespace
}  // namespace weft
