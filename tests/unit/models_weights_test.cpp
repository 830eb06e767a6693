#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "base/error.h"
#include "models/random_model.h"
#include "models/tensor_views.h"

namespace weft {
namespace {

// Like a download: not addressable, and every byte fetched counts.
class Remote final : public ByteSource {
 public:
  explicit Remote(std::shared_ptr<const ByteSource> source) : source_(std::move(source)) {}
  uint64_t size() const override { return source_->size(); }
  Task<> read(uint64_t offset, std::span<std::byte> out) const override {
    fetched_bytes += out.size();
    return source_->read(offset, out);
  }

  mutable uint64_t fetched_bytes = 0;

 private:
  std::shared_ptr<const ByteSource> source_;
};

StoredTensor counting_matrix(uint64_t rows, uint64_t columns, TensorType type) {
  std::vector<float> values(rows * columns);
  std::iota(values.begin(), values.end(), 0.0F);
  return store_floats(values, {rows, columns}, type);
}

// Front to back, in pieces that start and end anywhere.
std::vector<float> read_in_pieces(StoredTensor tensor) {
  std::mt19937 random(1);
  std::vector<std::byte> bytes(tensor.bytes->size());
  for (size_t offset = 0; offset < bytes.size();) {
    const size_t size = std::min<size_t>(1 + random() % 700, bytes.size() - offset);
    tensor.bytes->read(offset, std::span(bytes).subspan(offset, size)).get();
    offset += size;
  }
  tensor.bytes = memory_source(std::move(bytes));
  return read_floats(tensor).get();
}

TEST(TensorViews, PairsTheHalvesOfEachHead) {
  const StoredTensor paired = pair_rotary_rows(counting_matrix(12, 20, TensorType::f32), 6);
  const std::vector<float> values = read_in_pieces(paired);
  const std::vector<size_t> source_rows = {0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11};
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], source_rows[i / 20] * 20 + i % 20);

  std::vector<std::byte> two(2);
  EXPECT_THROW(paired.bytes->read(paired.bytes->size() - 1, two).get(), Error);
}

TEST(TensorViews, TransposesARemoteMatrixWithoutFetchingItForEachPiece) {
  for (const TensorType type : {TensorType::f32, TensorType::f16}) {
    StoredTensor matrix = counting_matrix(19, 101, type);
    const auto remote = std::make_shared<Remote>(matrix.bytes);
    matrix.bytes = remote;
    const std::vector<float> values = read_in_pieces(transpose(matrix));
    for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], i % 19 * 101 + i / 19);
    EXPECT_LE(remote->fetched_bytes, 2 * remote->size());  // twice if two pieces share the last row
  }
}

TEST(RandomModel, HasThePublishedNumberOfParameters) {
  EXPECT_EQ(random_model("smollm2-135m").parameters(), 134'515'008);
  EXPECT_EQ(random_model("llama-3.2-1b").parameters(), 1'235'814'400);
  EXPECT_EQ(random_model("nanbeige4.2-3b").parameters(), 4'169'800'704);
  EXPECT_THROW(random_model("huge"), Error);
}

TEST(RandomModel, RowsDifferAndHaveAboutUnitLength) {
  for (const Format& format : all_formats()) {
    if (format.block_values > 128) continue;  // wider than the shape
    const Model model = random_model("tiny", format.type);
    const std::vector<float> values = read_floats(model.tensors.at("blk.1.ffn_up.weight")).get();
    std::set<std::vector<float>> rows;
    for (auto row = values.begin(); row != values.end(); row += model.config.width) {
      rows.emplace(row, row + model.config.width);
      EXPECT_NEAR(std::sqrt(std::inner_product(row, row + model.config.width, row, 0.0)), 1, 0.6);
    }
    EXPECT_EQ(rows.size(), model.config.mlp_width) << format.name;
  }
}

TEST(RandomModel, DependsOnlyOnItsSeed) {
  const auto head = [](uint64_t seed) { return random_model("tiny", TensorType::q4_0, seed).tensors["output.weight"]; };
  EXPECT_EQ(read_in_pieces(head(1)), read_floats(head(1)).get());
  EXPECT_NE(read_floats(head(2)).get(), read_floats(head(1)).get());
}

}  // namespace
}  // namespace weft
