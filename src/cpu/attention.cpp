#include "cpu/attention.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <bit>

#include "cpu/row_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled for each target.
#include "cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums fill 12 of AVX2's 16 registers. A bundle's queries share each cache block while it is in L1.
constexpr size_t kTileRows = 6;
constexpr size_t kTileColumns = 2 * kLanes;
constexpr size_t kBundleQueries = 4 * kTileRows;

template <class T>
struct Strided {
  T* data;
  size_t stride;

  T* row(size_t index) const { return data + index * stride; }
};

struct Extent {
  size_t rows;
  size_t depth;
  size_t columns;  // whole tiles
};

// result = left * right, or with `kAccumulate` result += left * right.
template <bool kAccumulate, class T>
void multiply_block(Strided<float> left, Strided<T> right, Strided<float> result, Extent extent) {
  for_each_tile<kTileRows>(extent.rows, [&]<size_t kRows>(size_t first_row) {
    for (size_t column = 0; column < extent.columns; column += kTileColumns) {
      Floats sums[kRows][2];
      for (size_t r = 0; r < kRows; ++r) {
        const float* from = result.row(first_row + r) + column;
        for (size_t v = 0; v < 2; ++v) sums[r][v] = kAccumulate ? load(from + v * kLanes) : splat(0);
      }
      for (size_t i = 0; i < extent.depth; ++i) {
        const Floats columns[2] = {load(right.row(i) + column), load(right.row(i) + column + kLanes)};
        for (size_t r = 0; r < kRows; ++r) {
          const Floats factor = splat(left.row(first_row + r)[i]);
          for (size_t v = 0; v < 2; ++v) sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
        }
      }
      for (size_t r = 0; r < kRows; ++r) {
        for (size_t v = 0; v < 2; ++v) store(sums[r][v], result.row(first_row + r) + column + v * kLanes);
      }
    }
  });
}

void prefetch(const void* memory, size_t bytes) {
  for (size_t i = 0; i < bytes; i += kCacheLineBytes) hwy::Prefetch(static_cast<const char*>(memory) + i);
}

// Stores a key or value and returns its scale.
float encode(std::span<const float> head, Strided<float> to) {
  for (size_t i = 0; i < head.size(); ++i) *to.row(i) = head[i];
  return 1;
}

float encode(std::span<const float> head, Strided<int16_t> to) {
  Ints peaks = hn::Zero(kI32);
  for_each_vector(head.size(), [&](size_t i, auto n) { peaks = hn::Max(peaks, magnitude_bits(load(&head[i], n))); });
  const float scale = std::bit_cast<float>(hn::ReduceMax(kI32, peaks)) / INT16_MAX;
  const Floats inverse = splat(scale > 1e-37F ? 1 / scale : 0);
  for_each_vector(head.size(), [&](size_t i, auto n) {
    int32_t rounded[kLanes];
    hn::StoreU(hn::NearestInt(hn::Mul(load(&head[i], n), inverse)), kI32, rounded);
    for (size_t j = 0; j < std::min(kLanes, head.size() - i); ++j) *to.row(i + j) = static_cast<int16_t>(rounded[j]);
  });
  return scale;
}

// Queries of one sequence that share a key-value head. They are numbered row * group + head within the group.
struct Bundle {
  size_t kv_head;
  size_t first_query;
  size_t queries;
};

template <class T>
class Attention {
 public:
  Attention(const AttentionStep& step, KvCache& cache)
      : step_(step),
        cache_(cache),
        head_size_(step.op.head_size),
        value_width_(CacheBlock<T>::value_width(head_size_)),
        group_(step.op.heads / step.op.kv_heads) {
    for (const Row& row : step.rows) span_ = std::max(span_, end_visible(row) - first_visible(row));
    // Room for a bundle's rows and for whole blocks at both ends, in an odd number of cache lines.
    span_ = round_up(span_ + kBundleQueries, kBlockPositions) + kBlockPositions + kCacheLineBytes / sizeof(float);
  }

  void run(Workspace& workspace) const {
    ThreadPool& pool = workspace.pool;
    const size_t kv_heads = step_.op.kv_heads;
    pool.run(kv_heads, kLeastShareValues / (step_.rows.size() * head_size_), [&](Range range) {
      for (size_t kv_head = range.begin; kv_head < range.end; ++kv_head) store_head(kv_head);
    });

    // A short step gets smaller bundles, so that each thread has one.
    const size_t queries = step_.rows.size() * group_;
    const size_t size = std::clamp<size_t>(queries * kv_heads / pool.threads(), 1, kBundleQueries);
    const size_t floats = round_up(size * (head_size_ + value_width_ + span_) + 2 * span_, kCacheLineBytes);
    float* scratch = workspace.scratch.reserve<float>(uint64_t{floats} * pool.threads());
    pool.run(kv_heads * queries, std::min(size, queries), [&](Range range) {
      for (size_t index = range.begin; index < range.end;) {
        Bundle bundle{index / queries, index % queries, 0};
        const size_t limit = std::min({size, range.end - index, queries - bundle.first_query});
        const SequenceId sequence = row_of(bundle, 0).sequence;
        while (bundle.queries < limit && row_of(bundle, bundle.queries).sequence == sequence) ++bundle.queries;
        attend_bundle(bundle, scratch + range.thread * floats);
        index += bundle.queries;
      }
    });
  }

 private:
  static size_t end_visible(const Row& row) { return size_t{row.position} + 1; }
  size_t first_visible(const Row& row) const {
    return step_.op.window == 0 ? 0 : end_visible(row) - std::min<size_t>(end_visible(row), step_.op.window);
  }

  const Row& row_of(const Bundle& bundle, size_t query) const {
    return step_.rows[(bundle.first_query + query) / group_];
  }
  float* head_of(Activations heads, const Bundle& bundle, size_t query) const {
    const size_t index = bundle.first_query + query;
    return heads.row(index / group_) + (bundle.kv_head * group_ + index % group_) * head_size_;
  }

  void store_head(size_t kv_head) const {
    for (size_t r = 0; r < step_.rows.size(); ++r) {
      const Row& row = step_.rows[r];
      const KvCache::Head head = cache_.head(row.sequence, step_.op, kv_head);
      const CacheBlock<T> block(head.block(row.position / kBlockPositions), head_size_);
      const size_t slot = row.position % kBlockPositions;
      block.key_scales[slot] = encode({step_.keys.row(r) + kv_head * head_size_, head_size_},
                                      Strided<T>{block.keys + slot, kBlockPositions});
      block.value_scales[slot] = encode({step_.values.row(r) + kv_head * head_size_, head_size_},
                                        Strided<T>{block.values + slot * value_width_, 1});
    }
  }

  // Scores against every visible block, a softmax for each query, then the weighted sum of every block's values.
  void attend_bundle(const Bundle& bundle, float* scratch) const {
    const size_t count = bundle.queries;
    const KvCache::Head head = cache_.head(row_of(bundle, 0).sequence, step_.op, bundle.kv_head);
    const size_t origin = first_visible(row_of(bundle, 0)) / kBlockPositions * kBlockPositions;
    const size_t positions = end_visible(row_of(bundle, count - 1)) - origin;
    const auto block_at = [&](size_t i) {
      return CacheBlock<T>(head.block((origin + i) / kBlockPositions), head_size_);
    };

    float* key_scales = scratch;
    float* value_scales = key_scales + span_;
    const Strided<float> scores{value_scales + span_, span_};
    const Strided<float> sums{scores.row(count), value_width_};
    const Strided<float> queries{sums.row(count), head_size_};

    for (size_t q = 0; q < count; ++q) std::copy_n(head_of(step_.queries, bundle, q), head_size_, queries.row(q));
    for (size_t i = 0; i < positions; i += kBlockPositions) {
      const CacheBlock<T> block = block_at(i);
      std::ranges::transform(std::span(block.key_scales, kBlockPositions), key_scales + i,
                             [factor = step_.op.scale](float scale) { return scale * factor; });
      std::copy_n(block.value_scales, kBlockPositions, value_scales + i);
      prefetch(block.values, kBlockPositions * value_width_ * sizeof(T));
      multiply_block<false, T>(queries, {block.keys, kBlockPositions}, {scores.data + i, span_},
                               {count, head_size_, kBlockPositions});
    }

    float totals[kBundleQueries];
    for (size_t q = 0; q < count; ++q) {
      const size_t first = first_visible(row_of(bundle, q)) - origin;
      const size_t end = end_visible(row_of(bundle, q)) - origin;
      const std::span<float> visible(scores.row(q) + first, end - first);
      multiply(visible, key_scales + first, visible.data());
      totals[q] = exponentiate(visible, 1);
      multiply(visible, value_scales + first, visible.data());
      std::fill_n(scores.row(q), first, 0.0F);
      std::fill_n(scores.row(q) + end, positions - end, 0.0F);
    }

    std::fill_n(sums.data, count * value_width_, 0.0F);
    for (size_t i = 0; i < positions; i += kBlockPositions) {
      multiply_block<true, T>({scores.data + i, span_}, {block_at(i).values, value_width_}, sums,
                              {count, std::min(kBlockPositions, positions - i), round_up(head_size_, kTileColumns)});
    }
    for (size_t q = 0; q < count; ++q) {
      float* to = head_of(step_.output, bundle, q);
      const Floats factor = splat(1 / totals[q]);
      for_each_vector(head_size_, [&](size_t i, auto n) { store(hn::Mul(load(sums.row(q) + i), factor), to + i, n); });
    }
  }

  const AttentionStep& step_;
  KvCache& cache_;
  size_t head_size_;
  size_t value_width_;
  size_t group_;     // query heads to a key-value head
  size_t span_ = 0;  // floats in a row of scores
};

void attend(const AttentionStep& step, KvCache& cache, Workspace& workspace) {
  if (cache.type() == CacheType::f32) return Attention<float>(step, cache).run(workspace);
  Attention<int16_t>(step, cache).run(workspace);
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(attend);

void attend(const AttentionStep& step, KvCache& cache, Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(attend)(step, cache, workspace);
}

}  // namespace weft::cpu
#endif
