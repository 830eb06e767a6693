// Draws KL against size from quantization.py's points: cat FOLDER/points.tsv... | plot_sizes > PLOT.svg
#include <algorithm>
#include <iostream>
#include <string>

#include "base/plot.h"

int main() {
  using namespace weft::plot;
  std::vector<Panel> panels;
  std::string title, name;
  for (Point point{}; std::getline(std::getline(std::cin >> std::ws, title, '\t'), name, '\t') >> point.x >> point.y;) {
    if (panels.empty() || panels.back().title != title) panels.push_back({title, {"MB of tensors"}, {"mean KL", true}});
    std::vector<Series>& all = panels.back().series;
    auto series = std::ranges::find(all, name, &Series::name);
    if (series == all.end()) series = all.insert(series, {name, Mark::points});
    series->points.push_back(point);
  }
  std::cout << draw(panels);
}
