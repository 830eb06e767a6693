#include "precision/report.h"

#include <algorithm>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/formatted.h"
#include "base/json.h"
#include "base/plot.h"
#include "cpu/row_ops.h"

namespace weft::precision {
namespace {

constexpr int kSchema = 1;

std::string processor_name() {
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    if (line.starts_with("model name")) return std::string(trim(std::string_view(line).substr(line.find(':') + 1)));
  }
  return "CPU";
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm fields{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%T+00:00", gmtime_r(&now, &fields))};
}

std::string description(const Machine& machine) {
  const std::string details =
      formatted(" ({}, {} thread{})", machine.instruction_set, machine.threads, machine.threads == 1 ? "" : "s");
  return formatted("{}{}, {} kernels", machine.name, machine.gpu ? "" : details, name(machine.tier));
}

double gops_per_s(const Shape& shape, const std::vector<double>& samples_ms) {
  return shape.operations() / median(samples_ms) / 1e6;
}

std::array<std::pair<const char*, const Case*>, 2> cases_of(const Report& report) {
  return {{{"balanced", &report.balanced}, {"outlier", &report.outlier}}};
}

// A mode that overflowed has the same fields, with null for what could not be measured.
void add_fields(const Result& result, const Shape& shape, Json& fields) {
  const bool measured = result.overflow.empty();
  fields["mode"] = result.mode;
  fields["max_absolute_error"] = measured ? Json(result.errors.max_absolute) : Json();
  fields["relative_l2_error"] = measured ? Json(result.errors.relative_l2) : Json();
  fields["median_ms"] = measured ? Json(median(result.samples_ms)) : Json();
  fields["samples_ms"] = measured ? Json(result.samples_ms) : Json::array();
  fields["gops_per_s"] = measured ? Json(gops_per_s(shape, result.samples_ms)) : Json();
  if (measured && !result.kernel_samples_ms.empty()) {
    fields["kernel_median_ms"] = median(result.kernel_samples_ms);
    fields["kernel_gops_per_s"] = gops_per_s(shape, result.kernel_samples_ms);
  }
  fields["quantization_ms"] = result.quantize_x_ms + result.quantize_w_ms;
  fields["quantization_x_ms"] = result.quantize_x_ms;
  fields["stored_operand_bytes"] = result.stored_operand_bytes;
  fields["output_dtype"] = "float32";
  Json& memory = fields["compiler_memory_estimate"];
  memory["argument_size_in_bytes"] = result.footprint.argument_bytes;
  memory["output_size_in_bytes"] = result.footprint.output_bytes;
  memory["temp_size_in_bytes"] = result.footprint.temporary_bytes;
  memory["alias_size_in_bytes"] = 0;
  fields["integer_accumulation_checked"] = result.integer_accumulation_checked;
  fields[measured ? "arithmetic" : "overflow"] = measured ? result.arithmetic : result.overflow;
}

std::string table_row(const Result& result, const Shape& shape, bool kernel_columns) {
  if (!result.overflow.empty()) return "  " + result.overflow;
  const auto speed = [&](const std::vector<double>& samples) {
    return formatted("{:>11.4f}{:>9.1f}", median(samples), gops_per_s(shape, samples));
  };
  return formatted("{:>10.2e}{:>13.2e}{}{}{:>13.4f}{:>14}{:>12}  {}", result.errors.max_absolute,
                   result.errors.relative_l2, speed(result.samples_ms),
                   kernel_columns ? speed(result.kernel_samples_ms) : "", result.quantize_x_ms + result.quantize_w_ms,
                   result.stored_operand_bytes, result.footprint.temporary_bytes, result.arithmetic);
}

}  // namespace

Machine describe_machine(const Settings& settings) {
  const std::optional<gpu::Gpu>& gpu = settings.processor.gpu;
  return {gpu.has_value(), gpu ? gpu->device->capabilities().adapter : processor_name(),
          std::string(cpu::instruction_set()), cpu::ThreadPool(settings.threads).threads(), settings.processor.tier};
}

std::string Report::json() const {
  Json report;
  report["schema"] = kSchema;
  report["executed_at"] = utc_now();
  report["weft_version"] = WEFT_VERSION;
  report["host_system"] = WEFT_SYSTEM;
  report["scope"] = "single-process, single-device prequantized inner dot";
  report["platform"] = machine.gpu ? "gpu" : "cpu";
  report["device_kind"] = machine.name;
  for (const char* count : {"local_device_count", "global_device_count", "process_count"}) report[count] = 1;
  report[machine.gpu ? "adapter" : "instruction_set"] = machine.gpu ? machine.name : machine.instruction_set;
  report["threads"] = machine.threads;
  report["kernels"] = name(machine.tier);
  report["dimensions"] = {{"batch", shape.batch}, {"features", shape.features}, {"outputs", shape.outputs}};
  report["reference"] = "float64 dot of original float32 operands";
  report["timing_scope"] = "warmed synchronized call; excludes transfer, quantization, arranging w and compilation";
  report["outlier_rule"] = formatted("multiply input feature zero by {} for every row", outlier_factor);
  report["outlier_factor"] = outlier_factor;
  for (const auto& [case_name, measured] : cases_of(*this)) {
    for (const Result& result : measured->results) {
      Json& fields = report["results"].emplace_back();
      fields["case"] = case_name;
      add_fields(result, shape, fields);
      fields["input_sha256"] = measured->input_sha256;
    }
  }
  return report.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string Report::table() const {
  const bool kernel_columns =
      std::ranges::any_of(balanced.results, [](const Result& result) { return !result.kernel_samples_ms.empty(); });
  std::string text = formatted("{} on {}. The outlier case multiplies x's column 0 by {}.\n", shape.text(),
                               description(machine), outlier_factor);
  text += formatted(
      "case      mode      max error  relative L2  median ms   Gops/s{}  quantize ms  stored bytes  temp bytes  "
      "arithmetic\n",
      kernel_columns ? "  kernel ms   Gops/s" : "");
  for (const auto& [case_name, measured] : cases_of(*this)) {
    for (const Result& result : measured->results) {
      text += formatted("{:<10}{:<9}{}\n", case_name, result.mode, table_row(result, shape, kernel_columns));
    }
  }
  return text;
}

std::string plot_sweep(std::span<const Report> reports) {
  const Report& first = reports.front();
  const bool by_factor = first.outlier_factor != reports.back().outlier_factor;
  plot::Axis x{by_factor ? "outlier factor" : "shape (M x K x N)", by_factor};
  if (!by_factor) {
    for (const Report& report : reports) x.categories.push_back(report.shape.text());
  }
  const auto panel = [&](std::string title, plot::Axis y, Case Report::* which, auto value) {
    plot::Panel made{std::move(title), x, std::move(y)};
    for (size_t mode = 0; mode < first.balanced.results.size(); ++mode) {
      plot::Series& series = made.series.emplace_back(std::string(first.balanced.results[mode].mode),
                                                      by_factor ? plot::Mark::line_and_points : plot::Mark::bars);
      for (size_t i = 0; i < reports.size(); ++i) {
        const Result& result = (reports[i].*which).results[mode];
        if (!result.overflow.empty()) continue;
        series.points.push_back(
            {by_factor ? reports[i].outlier_factor : static_cast<double>(i), value(reports[i], result)});
      }
    }
    return made;
  };
  const plot::Axis errors{"relative L2 error", true};
  const auto error = [](const Report&, const Result& result) { return result.errors.relative_l2; };
  if (by_factor) return plot::draw(panel("Error at " + first.shape.text(), errors, &Report::outlier, error));

  const auto speed = [](const Report& report, const Result& result) {
    return gops_per_s(report.shape, result.samples_ms);
  };
  return plot::draw(std::array{
      panel("Speed on " + description(first.machine), {"Gops/s"}, &Report::balanced, speed),
      panel("Error, balanced", errors, &Report::balanced, error),
      panel(formatted("Error, with x's column 0 times {}", first.outlier_factor), errors, &Report::outlier, error)});
}

}  // namespace weft::precision
