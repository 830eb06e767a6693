#include "cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled for each target.
#include <hwy/contrib/math/fast_math-inl.h>
#include <hwy/contrib/math/math-inl.h>

#include "cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums fill 12 of AVX2's 16 registers. A bundle's queries share each cache block while it is in L1.
constexpr size_t kTileRows = 6;
constexpr size_t kBundleQueries = 6 * kTileRows;

using Line = std::array<float, kSide>;
using Strip = std::array<Line, kBundleQueries>;  // a line for each query

// The first `depth` rows of a square of the cache, and a later square to fetch meanwhile.
template <class T>
struct CacheRows {
  const typename CacheBlock<T>::Square& square;
  size_t depth;
  const typename CacheBlock<T>::Square& upcoming;
};

// result += left * right
template <class T>
HWY_NOINLINE void add_product(std::span<const Line> left, CacheRows<T> right, Line* result) {
  for_each_tile<kTileRows>(left.size(), [&]<size_t kRows>(size_t first) {
    for (size_t column = 0; column < kSide; column += 2 * kLanes) {
      Floats sums[kRows][2];
      for (size_t r = 0; r < kRows; ++r) {
        for (size_t v = 0; v < 2; ++v) sums[r][v] = load(&result[first + r][column + v * kLanes]);
      }
      for (size_t i = 0; i < right.depth; ++i) {
        hwy::Prefetch(&right.upcoming[i][column]);
        const Floats columns[2] = {load(&right.square[i][column]), load(&right.square[i][column + kLanes])};
        for (size_t r = 0; r < kRows; ++r) {
          const Floats factor = splat(left[first + r][i]);
          for (size_t v = 0; v < 2; ++v) sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
        }
      }
      for (size_t r = 0; r < kRows; ++r) {
        for (size_t v = 0; v < 2; ++v) store(sums[r][v], &result[first + r][column + v * kLanes]);
      }
    }
  });
}

// Hands a key or value to `put(index, stored)` and returns its scale.
template <class T, class Put>
HWY_INLINE float encode(std::span<const float> head, const Put& put) {
  if constexpr (std::is_same_v<T, float>) {
    for (size_t i = 0; i < head.size(); ++i) put(i, head[i]);
    return 1;
  } else {
    const float scale = largest_magnitude(head) / std::numeric_limits<T>::max();
    const Floats inverse = splat(inverse_of_scale(scale));
    for_each_vector(head.size(), [&](size_t i, auto n) {
      int32_t rounded[kLanes];
      hn::StoreU(hn::NearestInt(hn::Mul(load(&head[i], n), inverse)), kI32, rounded);
      for (size_t j = 0; j < std::min(kLanes, head.size() - i); ++j) put(i + j, static_cast<T>(rounded[j]));
    });
    return scale;
  }
}

// One query's softmax over the blocks so far. Its weights are e^(score - peak).
struct Softmax {
  Floats totals;
  float peak;
  size_t first_visible;
  size_t end_visible;
};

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
        strips_(divide_up(head_size_, kSide)),
        group_(step.op.heads / step.op.kv_heads) {}

  void run(Workspace& workspace) const {
    ThreadPool& pool = workspace.pool;
    const size_t kv_heads = step_.op.kv_heads;
    pool.run(step_.op.shared ? 0 : kv_heads, kLeastShareValues / (step_.rows.size() * head_size_), [&](Range range) {
      for (size_t kv_head = range.begin; kv_head < range.end; ++kv_head) store_head(kv_head);
    });

    // A short step gets smaller shares, so that each thread has one.
    const size_t queries = step_.rows.size() * group_;
    const size_t grain = std::min({queries * kv_heads / pool.threads(), queries, kBundleQueries});
    auto* scratch = workspace.scratch.reserve<Strip>(2 * strips_ * pool.threads());
    pool.run(kv_heads * queries, grain, [&](Range range) {
      for (size_t index = range.begin; index < range.end;) {
        Bundle bundle{index / queries, index % queries, 0};
        const size_t limit = std::min({kBundleQueries, range.end - index, queries - bundle.first_query});
        const SequenceId sequence = row_of(bundle, 0).sequence;
        while (bundle.queries < limit && row_of(bundle, bundle.queries).sequence == sequence) ++bundle.queries;
        attend_bundle(bundle, scratch + 2 * strips_ * range.thread);
        index += bundle.queries;
      }
    });
  }

 private:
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
      const CacheBlock<T> block(cache_.head(row.sequence, step_.op, kv_head).block(row.position / kSide), strips_);
      const size_t slot = row.position % kSide;
      block.key_scales[slot] = encode<T>({step_.keys.row(r) + kv_head * head_size_, head_size_},
                                         [&](size_t i, T key) { block.keys[i / kSide][i % kSide][slot] = key; });
      block.value_scales[slot] =
          encode<T>({step_.values.row(r) + kv_head * head_size_, head_size_},
                    [&](size_t i, T value) { block.values[i / kSide][slot][i % kSide] = value; });
    }
  }

  // Turns one query's scores for the block at `start` into the factors of its stored values. Returns the factor by
  // which a new peak shrinks all earlier weights.
  static HWY_INLINE float weigh(Line& line, const CacheBlock<T>& block, size_t start, Softmax& softmax) {
    constexpr float kHidden = -std::numeric_limits<float>::infinity();
    const size_t first = std::clamp(softmax.first_visible, start, start + kSide) - start;
    const size_t end = std::clamp(softmax.end_visible, start, start + kSide) - start;
    for (size_t i = 0; i < kSide; i += kLanes) store(hn::Mul(load(&line[i]), load(block.key_scales + i)), &line[i]);
    if (end - first < kSide) {
      std::fill(line.begin(), line.begin() + first, kHidden);
      std::fill(line.begin() + end, line.end(), kHidden);
    }

    Floats peaks = load(line.data());
    for (size_t i = kLanes; i < kSide; i += kLanes) peaks = hn::Max(peaks, load(&line[i]));
    float shrink = 1;
    if (!hn::AllFalse(kF32, hn::Gt(peaks, splat(softmax.peak)))) {
      const float peak = hn::ReduceMax(kF32, peaks);
      shrink = hn::GetLane(decay(splat(softmax.peak - peak)));
      softmax.totals = hn::Mul(softmax.totals, splat(shrink));
      softmax.peak = peak;
    }

    for (size_t i = 0; i < kSide; i += kLanes) {
      const Floats weights = decay(hn::Sub(load(&line[i]), splat(softmax.peak)));
      softmax.totals = hn::Add(softmax.totals, weights);
      store(hn::Mul(weights, load(block.value_scales + i)), &line[i]);
    }
    return shrink;
  }

  // The quicker exponential errs less than int16 does.
  static HWY_INLINE Floats decay(Floats exponent) {
    if constexpr (std::is_same_v<T, float>) return flush_tiny_powers(exponent, hn::Exp(kF32, exponent));
    return flush_tiny_powers(exponent, hn::FastExpMinusOrZero(kF32, exponent));
  }

  // Flash attention: one pass over the visible blocks, with a running softmax.
  void attend_bundle(const Bundle& bundle, Strip* scratch) const {
    const size_t count = bundle.queries;
    const std::span<Strip> queries(scratch, strips_);
    const std::span<Strip> sums(scratch + strips_, strips_);
    Softmax softmaxes[kBundleQueries];
    for (size_t q = 0; q < count; ++q) {
      const size_t end = size_t{row_of(bundle, q).position} + 1;
      const size_t first = step_.op.window == 0 ? 0 : end - std::min<size_t>(end, step_.op.window);
      softmaxes[q] = {splat(0), std::numeric_limits<float>::lowest(), first, end};
      const float* query = head_of(step_.queries, bundle, q);
      for_each_vector(head_size_, [&](size_t i, auto n) {
        store(hn::Mul(load(query + i, n), splat(step_.op.scale)), &queries[i / kSide][q][i % kSide]);
      });
      for (Strip& strip : sums) strip[q].fill(0);
    }

    const KvCache::Head head = cache_.head(row_of(bundle, 0).sequence, step_.op, bundle.kv_head);
    const size_t end = softmaxes[count - 1].end_visible;
    for (size_t start = softmaxes[0].first_visible / kSide * kSide; start < end; start += kSide) {
      const CacheBlock<T> block(head.block(start / kSide), strips_);
      const CacheBlock<T> next(head.block(std::min(start + kSide, end - 1) / kSide), strips_);
      prefetch(next.key_scales, 2 * sizeof(Line));

      alignas(kCacheLineBytes) Strip scores;
      std::fill_n(scores.begin(), count, Line{});
      for (size_t s = 0; s < strips_; ++s) {
        const size_t depth = std::min(kSide, head_size_ - s * kSide);
        add_product<T>({queries[s].data(), count}, {block.keys[s], depth, next.keys[s]}, scores.data());
      }
      for (size_t q = 0; q < count; ++q) {
        const float shrink = weigh(scores[q], block, start, softmaxes[q]);
        if (shrink == 1) continue;
        for (Strip& strip : sums) {
          for (float& sum : strip[q]) sum *= shrink;
        }
      }
      // Positions past the end are left out, as they may hold anything from before a rewind.
      for (size_t s = 0; s < strips_; ++s) {
        add_product<T>({scores.data(), count}, {block.values[s], std::min(kSide, end - start), next.values[s]},
                       sums[s].data());
      }
    }

    for (size_t q = 0; q < count; ++q) {
      float* output = head_of(step_.output, bundle, q);
      const Floats factor = splat(1 / hn::ReduceSum(kF32, softmaxes[q].totals));
      for_each_vector(head_size_, [&](size_t i, auto n) {
        store(hn::Mul(load(&sums[i / kSide][q][i % kSide]), factor), output + i, n);
      });
    }
  }

  const AttentionStep& step_;
  KvCache& cache_;
  size_t head_size_;
  size_t strips_;
  size_t group_;  // query heads to a key-value head
};

void attend(const AttentionStep& step, KvCache& cache, Workspace& workspace) {
  if (cache.type() == CacheType::f32) return Attention<float>(step, cache).run(workspace);
  if (cache.type() == CacheType::int8) return Attention<int8_t>(step, cache).run(workspace);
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
