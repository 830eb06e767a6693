#pragma once

#include "engine/engine.h"
#include "javascript.h"

// The workload, scores and report of `weft validate`, for logits that a page gathers: web/src/fidelity.ts.
namespace weft::wasm {

Task<val> fidelity_requests(Engine engine, val study);
Task<val> fidelity_report(Engine engine, val study, val runs);

}  // namespace weft::wasm
