// The report for people: the same tables as text and as HTML, where plots join them.
#include <algorithm>
#include <cmath>

#include "base/formatted.h"
#include "base/plot.h"
#include "text/utf8.h"
#include "text/vocabulary.h"
#include "validate/report.h"

namespace weft::validate {
namespace {

constexpr ByPhase<std::string_view> kPhaseTitles = {"First token", "Prefill", "Decode"};
constexpr size_t kTensorsShown = 3;

constexpr std::string_view kGlossary =
    "± is the 95% interval. quantization is the KL from the source to an exact run of the candidate's weights, and "
    "kernels is the KL from that run to the candidate.";

constexpr std::string_view kPageStart = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Fidelity report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #1f2328 }
@media (prefers-color-scheme: dark) { body { color: #e6edf3; background: #0d1117 } }
h2 { font-size: 1.1rem; margin: 2rem 0 .4rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: left; border-bottom: 1px solid #8884 }
.number { text-align: right; white-space: nowrap }
details td { white-space: pre-wrap }
summary { cursor: pointer }
svg { width: min(100%, 35.5rem); vertical-align: top; margin-top: 1.5rem }
</style>
<h1>Fidelity report</h1>
)";

using Cells = std::vector<std::string>;

struct Table {
  std::string title;
  size_t text_columns;      // the rest hold numbers
  std::vector<Cells> rows;  // the headings first
};

std::string small(double value) {
  return value == 0 ? "0" : std::abs(value) < 1e-4 ? formatted("{:.1e}", value) : formatted("{:.4f}", value);
}

std::string with_margin(const Estimate& estimate) {
  return small(estimate.mean) + (estimate.margin ? " ± " + small(*estimate.margin) : "");
}

std::string percent(double share) { return formatted("{:.1f}%", 100 * share); }
double megabytes(const Identity& identity) { return static_cast<double>(identity.bytes) / 1e6; }

std::string numbered(const Report& report, size_t candidate) {
  return formatted("{} {}", candidate + 1, report.candidates[candidate].label());
}

Table candidates_table(const Report& report) {
  Table table{"Candidates", 4, {{"candidate", "engine", "device", "revision", "MB"}}};
  for (size_t i = 0; i < report.candidates.size(); ++i) {
    const CandidateInfo& info = report.candidates[i].info;
    table.rows.push_back({numbered(report, i), info.engine, info.device, info.weights.revision.substr(0, 12),
                          info.weights.bytes > 0 ? formatted("{:.1f}", megabytes(info.weights)) : "-"});
  }
  return table;
}

Table phase_table(const Report& report, Phase phase) {
  Table table{"", 1, {{"candidate", "mean KL", "median", "p99", "max", "top-1", "top-5", "quantization", "kernels"}}};
  if (phase != Phase::first_token) table.rows[0].emplace_back("perplexity");
  for (size_t i = 0; i < report.candidates.size(); ++i) {
    const Fidelity& fidelity = report.candidates[i].fidelity;
    const Scores& scores = fidelity.scores[phase];
    if (scores.tokens == 0) continue;
    const auto part = [&](const BatchMeans& kl) { return fidelity.has_exact_run ? small(kl.estimate().mean) : "-"; };
    table.title = formatted("{}, {} tokens", kPhaseTitles[phase], scores.tokens);
    table.rows.push_back({numbered(report, i), with_margin(scores.kl.estimate()), small(scores.kl_spread.quantile(0.5)),
                          small(scores.kl_spread.quantile(0.99)), small(scores.kl_spread.max()),
                          percent(scores.mean(scores.top1)), percent(scores.mean(scores.top5)),
                          part(scores.quantization_kl), part(scores.kernel_kl)});
    if (phase == Phase::first_token) continue;
    table.title += formatted("; the source's perplexity is {:.3f}", std::exp(scores.mean(scores.source_surprise)));
    table.rows.back().push_back(formatted("{:.3f}", std::exp(scores.mean(scores.surprise))));
  }
  return table;
}

Table differences_table(const Report& report) {
  Table table{"Mean KL less candidate 1's, on the same tokens", 3, {{"candidate", "phase", "verdict", "difference"}}};
  for (const auto& [candidate, earlier, phase, kl] : differences(report)) {
    if (earlier != 0) continue;
    const char* verdict = !kl.excludes_zero() ? "not significant" : kl.mean < 0 ? "better" : "worse";
    table.rows.push_back({numbered(report, candidate), std::string(kPhaseTitles[phase]), verdict, with_margin(kl)});
  }
  return table;
}

Table tensors_table(const ModelLayers& model) {
  std::vector<std::pair<const TensorError*, const LayerError*>> tensors;
  for (const LayerError& layer : model.layers) {
    for (const TensorError& tensor : layer.tensors) tensors.emplace_back(&tensor, &layer);
  }
  std::ranges::sort(tensors, std::greater(), [](const auto& entry) { return entry.first->error; });
  Table table{formatted("The tensors of {} that add the most error; the median adds {}", model.model,
                        percent(tensors[tensors.size() / 2].first->error)),
              2,
              {{"tensor", "layer", "own error", "error after the layer"}}};
  for (const auto& [tensor, layer] : std::span(tensors).first(std::min(kTensorsShown, tensors.size()))) {
    if (tensor->error > 0)
      table.rows.push_back({tensor->name, layer->name, percent(tensor->error), percent(layer->error)});
  }
  return table;
}

Table worst_table(const Report& report, const ScoredCandidate& candidate) {
  Table table{"", 4, {{"after", "the source expects", "the candidate expects", "phase", "KL"}}};
  for (const TokenScore& token : candidate.fidelity.worst) {
    const TokenInContext shown = in_context(report, token);
    const auto one_line = [](const std::string& text) { return replace_all(text, "\n", "↵"); };
    const auto choice = [&](const std::string& text, const Choice& chosen) {
      return formatted("“{}” {}", one_line(text), percent(chosen.probability));
    };
    table.rows.push_back({one_line(shown.context), choice(shown.source_next, token.source),
                          choice(shown.candidate_next, token.candidate), std::string(kPhaseTitles[token.phase]),
                          small(token.kl)});
  }
  return table;
}

std::vector<Table> tables(const Report& report) {
  std::vector<Table> all = {candidates_table(report)};
  for (const Phase phase : kPhases) all.push_back(phase_table(report, phase));
  all.push_back(differences_table(report));
  for (const ModelLayers& model : report.models) all.push_back(tensors_table(model));
  std::erase_if(all, [](const Table& table) { return table.rows.size() == 1; });
  return all;
}

size_t characters(std::string_view text) { return text.size() - std::ranges::count_if(text, is_continuation_byte); }

std::string text_of(const Table& table) {
  std::vector<size_t> widths(table.rows[0].size());
  for (const Cells& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], characters(row[i]));
  }
  std::string text = table.title + "\n";
  for (const Cells& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characters(row[i]), ' ');
      text += "  " + (i < table.text_columns ? row[i] + padding : padding + row[i]);
    }
    text += "\n";
  }
  return text;
}

std::string html_of(const Table& table) {
  std::string html = table.title.empty() ? "" : formatted("<h2>{}</h2>\n", plot::escape(table.title));
  html += "<div><table>\n";
  for (const Cells& row : table.rows) {
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      html += formatted("<{0}{1}>{2}</{0}>", &row == &table.rows[0] ? "th" : "td",
                        i < table.text_columns ? "" : R"( class="number")", plot::escape(row[i]));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

// These plots are of the text if there is one.
std::vector<plot::Panel> candidate_plots(const Report& report) {
  const Phase phase = report.workload.rows(Phase::prefill) > 0 ? Phase::prefill : Phase::first_token;
  const std::string title(kPhaseTitles[phase]);
  plot::Panel spread{title + ": distribution of KL", {"KL, nats", true}, {"tokens below it, %"}};
  plot::Panel sizes{title + ": size against KL", {"size, MB"}, {"mean KL, nats", true}};
  for (size_t i = 0; i < report.candidates.size(); ++i) {
    const auto& [info, fidelity] = report.candidates[i];
    spread.series.push_back({numbered(report, i), plot::Mark::line});
    sizes.series.push_back({numbered(report, i), plot::Mark::points});
    const Scores& scores = fidelity.scores[phase];
    if (scores.tokens == 0) continue;
    for (double rank = 1; rank <= 100; ++rank) {
      spread.series.back().points.push_back({scores.kl_spread.quantile(rank / 100), rank});
    }
    const auto [mean, margin] = scores.kl.estimate();
    if (info.weights.bytes == 0) continue;
    sizes.series.back().points = {
        {megabytes(info.weights), mean, mean - margin.value_or(0), mean + margin.value_or(0)}};
  }
  return {spread, sizes};
}

plot::Panel layers_plot(const ModelLayers& model) {
  plot::Series accumulated{"after the layer", plot::Mark::line_and_points};
  plot::Series own{"added by its worst tensor", plot::Mark::bars};
  for (const LayerError& layer : model.layers) {
    const double place = static_cast<double>(own.points.size()) - 1;
    accumulated.points.push_back({place, 100 * layer.error});
    own.points.push_back({place, 100 * layer.worst_tensor().error});
  }
  return {"Error by layer in " + model.model,
          {"layer, from the embedding at -1 to the logits"},
          {"relative error, %"},
          {own, accumulated}};
}

}  // namespace

std::string to_text(const Report& report) {
  std::string text = scope(report) + "\n";
  for (const Table& table : tables(report)) text += "\n" + text_of(table);
  return valid_utf8(text.append("\n").append(kGlossary).append("\n"));
}

std::string to_html(const Report& report) {
  std::string html(kPageStart);
  html += formatted("<p>{} The source's revision is <code>{}</code>.</p>\n<p>{}</p>\n", plot::escape(scope(report)),
                    plot::escape(report.source.revision), plot::escape(kGlossary));
  for (const plot::Panel& panel : candidate_plots(report)) html += plot::draw(panel);
  for (const Table& table : tables(report)) html += html_of(table);
  for (const ModelLayers& model : report.models) html += plot::draw(layers_plot(model));
  html += "<h2>The worst tokens</h2>\n";
  for (size_t i = 0; i < report.candidates.size(); ++i) {
    html += formatted("<details{}><summary>{}</summary>{}</details>\n", i == 0 ? " open" : "",
                      plot::escape(numbered(report, i)), html_of(worst_table(report, report.candidates[i])));
  }
  return valid_utf8(html + "</html>\n");
}

}  // namespace weft::validate
