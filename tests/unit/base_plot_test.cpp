#include <gmock/gmock.h>

#include <limits>

#include "base/plot.h"

namespace weft::plot {
namespace {

using testing::HasSubstr;
using testing::Not;

// The frame spans x from 72 to 696, and y from 276 up to 36.
TEST(Plot, PointsLandWhereTheirAxesSay) {
  const std::string svg = draw({.x = {"x", true}, .series = {{"", Mark::line, {{1, 0}, {10, 1}, {1000, 4}}}}});
  EXPECT_THAT(svg, HasSubstr("72.0,276.0 280.0,216.0 696.0,36.0"));
  EXPECT_THAT(svg, HasSubstr(">100</text>"));
}

TEST(Plot, BarsRiseFromZeroSideBySide) {
  const std::string svg =
      draw({.x = {.categories = {"only"}}, .series = {{"a", Mark::bars, {{0, 2}}}, {"b", Mark::bars, {{0, 4}}}}});
  EXPECT_THAT(svg, HasSubstr("M364.0 276.0V156.0"));
  EXPECT_THAT(svg, HasSubstr("M404.0 276.0V36.0"));
}

TEST(Plot, WhatAnAxisCannotShowIsLeftOut) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const std::vector<Point>& points : {std::vector<Point>{}, {{1, 0}, {kInfinity, 1}}, {{5, 5, -1, 6}}}) {
    const std::string svg = draw({.y = {"y", true}, .series = {{"", Mark::line_and_points, points}}});
    EXPECT_THAT(svg, Not(testing::ContainsRegex("nan|inf")));
    EXPECT_EQ(svg.find("<circle") != std::string::npos, points.size() == 1);
  }
}

}  // namespace
}  // namespace weft::plot
