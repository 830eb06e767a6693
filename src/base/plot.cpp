#include "base/plot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/formatted.h"

namespace weft::plot {
namespace {

constexpr double kWidth = 720;
constexpr double kLeft = 72;
constexpr double kRight = kWidth - 24;
constexpr double kTop = 36;
constexpr double kBottom = 276;
constexpr double kLegendTop = kBottom + 62;
constexpr double kLegendRow = 20;
constexpr double kLetterWidth = 7;
constexpr double kMostTicks = 8;

// Okabe and Ito's, which colour-blind readers can tell apart.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888"};

constexpr std::string_view kStyle =
    ".plot{font:13px system-ui,sans-serif;fill:#1f2328}.plot .paper{fill:#fff}.plot .grid{stroke:#8884}"
    "@media(prefers-color-scheme:dark){.plot{fill:#e6edf3}.plot .paper{fill:#0d1117}}";

bool can_show(const Axis& axis, double value) { return std::isfinite(value) && (!axis.logarithmic || value > 0); }

struct Tick {
  double value;
  std::string label;
};

// Maps an axis's values to pixels, over a range that ends on round numbers.
class Scale {
 public:
  Scale(const Axis& axis, std::span<const double> values, double first_pixel, double last_pixel)
      : axis_(axis), first_pixel_(first_pixel), last_pixel_(last_pixel) {
    for (const double value : values) {
      if (!can_show(axis, value)) continue;
      low_ = std::min(low_, transformed(value));
      high_ = std::max(high_, transformed(value));
    }
    if (low_ > high_) low_ = high_ = 0;
    axis.categories.empty() ? round_range() : name_categories();
  }

  double pixel(double value) const {
    const double place = can_show(axis_, value) ? transformed(value) : low_;
    return std::lerp(first_pixel_, last_pixel_, (place - low_) / (high_ - low_));
  }

  const std::vector<Tick>& ticks() const { return ticks_; }

 private:
  double transformed(double value) const { return axis_.logarithmic ? std::log10(value) : value; }

  void name_categories() {
    for (const std::string& name : axis_.categories) ticks_.push_back({static_cast<double>(ticks_.size()), name});
    low_ = -0.5;
    high_ = static_cast<double>(ticks_.size()) - 0.5;
  }

  void round_range() {
    if (high_ - low_ <= 1e-4 * std::abs(high_)) {
      const double margin = high_ == 0 || axis_.logarithmic ? 0.5 : std::abs(high_) / 10;
      low_ -= margin;
      high_ += margin;
    }
    const double least_step = std::max((high_ - low_) / kMostTicks, axis_.logarithmic ? 1.0 : 0.0);
    const double decade = std::pow(10, std::floor(std::log10(least_step)));
    const double digit = least_step / decade;
    const double step = decade * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
    const double first = std::floor(low_ / step);
    const double last = std::ceil(high_ / step);
    low_ = first * step;
    high_ = last * step;
    for (double i = first; i <= last; ++i) {
      const double value = axis_.logarithmic ? std::pow(10, i * step) : i * step;
      ticks_.push_back({value, formatted("{:g}", value + 0.0)});  // the sum turns -0 into 0
    }
  }

  const Axis& axis_;
  double first_pixel_;
  double last_pixel_;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  std::vector<Tick> ticks_;
};

std::vector<double> x_values(const Panel& panel) {
  std::vector<double> values;
  for (const Series& series : panel.series) {
    for (const Point& point : series.points) values.push_back(point.x);
  }
  return values;
}

std::vector<double> y_values(const Panel& panel) {
  std::vector<double> values;
  for (const Series& series : panel.series) {
    for (const Point& point : series.points) {
      values.push_back(point.y);
      if (point.low != point.high) values.insert(values.end(), {point.low, point.high});
      if (series.mark == Mark::bars) values.push_back(panel.y.logarithmic ? point.y / 2 : 0);
    }
  }
  return values;
}

class Painter {
 public:
  explicit Painter(const Panel& panel)
      : panel_(panel), x_(panel.x, x_values(panel), kLeft, kRight), y_(panel.y, y_values(panel), kBottom, kTop) {
    draw_axes();
    for (size_t i = 0; i < panel.series.size(); ++i) draw_series(panel.series[i], kColours[i % kColours.size()]);
  }

  const std::string& svg() const { return svg_; }
  double height() const { return legend_y_ + kLegendRow; }

 private:
  void write(double x, double y, std::string_view text, std::string_view attributes) {
    svg_ += formatted(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, attributes, escape(text));
  }

  void draw_axes() {
    write(kLeft, 20, panel_.title, R"(font-weight="600")");
    for (const Tick& tick : x_.ticks()) {
      const double x = x_.pixel(tick.value);
      if (panel_.x.categories.empty()) svg_ += formatted(R"(<path class="grid" d="M{:.1f} {}V{}"/>)", x, kTop, kBottom);
      write(x, kBottom + 18, tick.label, R"(text-anchor="middle")");
    }
    for (const Tick& tick : y_.ticks()) {
      const double y = y_.pixel(tick.value);
      svg_ += formatted(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y, kRight);
      write(kLeft - 6, y + 4, tick.label, R"(text-anchor="end")");
    }
    write((kLeft + kRight) / 2, kBottom + 38, panel_.x.label, R"(text-anchor="middle")");
    write(-(kTop + kBottom) / 2, 16, panel_.y.label, R"svg(text-anchor="middle" transform="rotate(-90)")svg");
  }

  // The pixels that the bars at one x share.
  double bar_group_width() const {
    std::vector<double> values = x_values(panel_);
    std::erase_if(values, [&](double value) { return !can_show(panel_.x, value); });
    std::ranges::sort(values);
    double gap = 100;
    for (size_t i = 1; i < values.size(); ++i) {
      if (values[i] > values[i - 1]) gap = std::min(gap, x_.pixel(values[i]) - x_.pixel(values[i - 1]));
    }
    return 0.8 * gap;
  }

  void draw_series(const Series& series, std::string_view colour) {
    const bool bars = series.mark == Mark::bars;
    const auto bar_series = static_cast<double>(std::ranges::count(panel_.series, Mark::bars, &Series::mark));
    const double bar_width = bars ? bar_group_width() / bar_series : 0;
    const double shift = bars ? (bars_drawn_++ - (bar_series - 1) / 2) * bar_width : 0;
    std::string line;
    svg_ += formatted(R"(<g fill="{0}" stroke="{0}">)", colour);
    for (const Point& point : series.points) {
      if (!can_show(panel_.x, point.x) || !can_show(panel_.y, point.y)) continue;
      const double x = x_.pixel(point.x) + shift;
      const double y = y_.pixel(point.y);
      line += formatted("{:.1f},{:.1f} ", x, y);
      if (bars) {
        svg_ += formatted(R"(<path stroke-width="{:.1f}" d="M{:.1f} {:.1f}V{:.1f}"/>)", bar_width, x, y_.pixel(0), y);
      } else if (series.mark != Mark::line) {
        svg_ += formatted(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"/>)", x, y);
      }
      if (point.low == point.high) continue;
      svg_ += formatted(R"(<path {}d="M{:.1f} {:.1f}h8m-4 0V{:.1f}m-4 0h8"/>)", bars ? R"(stroke="#888" )" : "", x - 4,
                        y_.pixel(point.low), y_.pixel(point.high));
    }
    if (series.mark == Mark::line || series.mark == Mark::line_and_points) {
      svg_ += formatted(R"(<polyline fill="none" stroke-width="2" points="{}"/>)", line);
    }
    svg_ += "</g>\n";
    if (!series.name.empty()) add_to_legend(series.name, colour);
  }

  void add_to_legend(std::string_view name, std::string_view colour) {
    const double width = 32 + kLetterWidth * static_cast<double>(name.size());
    if (legend_x_ > kLeft && legend_x_ + width > kWidth) {
      legend_x_ = kLeft;
      legend_y_ += kLegendRow;
    }
    svg_ += formatted(R"(<rect x="{}" y="{}" width="10" height="10" fill="{}"/>)", legend_x_, legend_y_ - 10, colour);
    write(legend_x_ + 15, legend_y_, name, "");
    legend_x_ += width;
  }

  const Panel& panel_;
  Scale x_;
  Scale y_;
  std::string svg_;
  double bars_drawn_ = 0;
  double legend_x_ = kLeft;
  double legend_y_ = kLegendTop;
};

}  // namespace

std::string draw(std::span<const Panel> panels) {
  std::string body;
  double height = 0;
  for (const Panel& panel : panels) {
    const Painter painter(panel);
    body += formatted("<g transform=\"translate(0 {})\">{}</g>\n", height, painter.svg());
    height += painter.height();
  }
  return formatted(R"(<svg xmlns="http://www.w3.org/2000/svg" class="plot" role="img" viewBox="0 0 {} {}">)"
                   R"(<title>{}</title><style>{}</style><rect class="paper" width="100%" height="100%"/>)"
                   "\n{}</svg>\n",
                   kWidth, height, panels.empty() ? "" : escape(panels.front().title), kStyle, body);
}

std::string escape(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const int code = static_cast<uint8_t>(c);
    if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
      result += formatted("&#{};", code);
    } else if (code < ' ' && c != '\n' && c != '\t') {
      result += "\uFFFD";  // XML has no way to write these
    } else {
      result += c;
    }
  }
  return result;
}

}  // namespace weft::plot
