#include "cpu/amx.h"

#if WEFT_AMX
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <type_traits>

namespace weft::cpu::amx {
namespace {

constexpr size_t kRegisterRows = 16;
constexpr size_t kRowBytes = 64;
constexpr size_t kRegisterBytes = kRegisterRows * kRowBytes;
constexpr size_t kPanelRowBytes = 2 * kRowBytes;
constexpr size_t kPrefetchGroups = 2;

// All eight registers at their full size.
struct alignas(64) Configuration {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr Configuration kConfiguration;

// Registers are named by literals, so this cannot be a function.
#define WEFT_ADD_PRODUCT(sums, inputs, weights) \
  std::is_same_v<Sum, float> ? _tile_dpbf16ps(sums, inputs, weights) : _tile_dpbssd(sums, inputs, weights)

// Registers 0 and 1 sum the first 16 rows and panel, and 2 and 3 the next rows or the next panel.
template <class Sum, size_t kRows>
[[gnu::target("amx-tile,amx-bf16,amx-int8")]] void run(const DenseTile& tile, uint8_t* sums) {
  _tile_loadconfig(&kConfiguration);  // this also clears them
  const auto* inputs = reinterpret_cast<const uint8_t*>(tile.words);
  const uint8_t* weights = tile.weights;
  const size_t next_panel = (tile.panels - 1) * tile.panel_bytes;
  for (size_t g = 0; g < tile.groups; ++g, inputs += kRows * kRowBytes, weights += 2 * kRegisterBytes) {
    _tile_loadd(4, inputs, kRowBytes);
    _tile_loadd(6, weights, kPanelRowBytes);
    WEFT_ADD_PRODUCT(0, 4, 6);
    _tile_loadd(7, weights + kRowBytes, kPanelRowBytes);
    WEFT_ADD_PRODUCT(1, 4, 7);
    if constexpr (kRows > kRegisterRows) {
      _tile_loadd(5, inputs + kRegisterBytes, kRowBytes);
      WEFT_ADD_PRODUCT(2, 5, 6);
      WEFT_ADD_PRODUCT(3, 5, 7);
    } else {
      _tile_loadd(5, weights + next_panel, kPanelRowBytes);
      WEFT_ADD_PRODUCT(2, 4, 5);
      _tile_loadd(6, weights + next_panel + kRowBytes, kPanelRowBytes);
      WEFT_ADD_PRODUCT(3, 4, 6);
      for (size_t at = 0; at < 2 * kRegisterBytes; at += kRowBytes) {
        __builtin_prefetch(weights + kPrefetchGroups * 2 * kRegisterBytes + at, 0, 2);
        __builtin_prefetch(weights + kPrefetchGroups * 2 * kRegisterBytes + next_panel + at, 0, 2);
      }
    }
  }
  _tile_stored(0, sums, kPanelRowBytes);
  _tile_stored(1, sums + kRowBytes, kPanelRowBytes);
  _tile_stored(2, sums + 2 * kRegisterBytes, kPanelRowBytes);
  _tile_stored(3, sums + 2 * kRegisterBytes + kRowBytes, kPanelRowBytes);
  _tile_release();
}

}  // namespace

bool available() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  constexpr int kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}

template <class Sum, size_t kRows>
void sum_tile(const DenseTile& tile, void* sums) {
  run<Sum, kRows>(tile, static_cast<uint8_t*>(sums));
}

template void sum_tile<float, 16>(const DenseTile&, void*);
template void sum_tile<float, 32>(const DenseTile&, void*);
template void sum_tile<int32_t, 16>(const DenseTile&, void*);
template void sum_tile<int32_t, 32>(const DenseTile&, void*);

}  // namespace weft::cpu::amx
#endif
