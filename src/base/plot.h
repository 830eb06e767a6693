#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Plots as SVG, which stands alone as a file or goes inside an HTML page. Native only.
namespace weft::plot {

struct Axis {
  std::string label;
  bool logarithmic = false;
  std::vector<std::string> categories;  // if given, the names of the values 0, 1, 2...
};

struct Point {
  double x;
  double y;
  double low = 0;  // a whisker spans `low` to `high` if they differ
  double high = 0;
};

enum class Mark : uint8_t { line, points, line_and_points, bars };

struct Series {
  std::string name;  // for the legend; empty leaves it out
  Mark mark = Mark::line;
  std::vector<Point> points;  // those that an axis cannot show (not finite, or zero on a log scale) are left out
};

struct Panel {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;  // coloured by their place here; bars at one x stand side by side
};

// One image, with each panel below the last. Text is UTF-8.
std::string draw(std::span<const Panel> panels);
inline std::string draw(const Panel& panel) { return draw({&panel, 1}); }

// Makes text safe inside an element or a quoted attribute of XML or HTML.
std::string escape(std::string_view text);

}  // namespace weft::plot
