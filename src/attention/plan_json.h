#pragma once

#include <string>

#include "attention/plan.h"

namespace weft::attention {

// All that another runtime needs to run a plan; see "Plans" in docs/attention.md.
std::string plan_json(const Problem& problem, const Plan& plan);

}  // namespace weft::attention
