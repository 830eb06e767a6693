#pragma once

#include <concepts>
#include <type_traits>

namespace weft {

template <std::unsigned_integral T>
constexpr T divide_up(T value, std::type_identity_t<T> step) {
  return (value + step - 1) / step;
}

template <std::unsigned_integral T>
constexpr T round_up(T value, std::type_identity_t<T> step) {
  return divide_up(value, step) * step;
}

template <std::unsigned_integral T>
constexpr T largest_divisor(T of, std::type_identity_t<T> at_most) {
  while (of % at_most != 0) --at_most;
  return at_most;
}

}  // namespace weft
