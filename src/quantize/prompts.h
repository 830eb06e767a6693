#pragma once

#include <string_view>

namespace weft::fitting {

// Openings for the model to go on from. The kinds alternate, so that the first few are varied too.
inline constexpr std::string_view kOpenings = R"jsonl(
{"prompt":"The history of the city begins in"}
[{"role":"user","content":"Explain how vaccines work, and what their limits are."}]
{"prompt":"import json\nimport os\n\n\nclass"}
{"prompt":"LONDON (Reuters) -"}
{"prompt":"\"You're late,\" said"}
{"prompt":"Abstract\n\nWe study"}
[{"role":"user","content":"A train covers 210 km in 2.5 hours. How far does it go in 40 minutes? Show your steps."}]
{"prompt":"Edward Hale (born 14 March 1962) is"}
{"prompt":"La ville est connue pour"}
{"prompt":"So I finally tried it last weekend, and honestly"}
[{"role":"user","content":"Write a JavaScript class for a small cache, and explain it."}]
{"prompt":"The band's second album was released in"}
{"prompt":"Section 4. The tenant shall"}
{"prompt":"In the final minutes of the match,"}
[{"role":"user","content":"Tell me a story about a smuggler and her parrot."}]
{"prompt":"/*\n * Parses the header of"}
{"prompt":"The species was first described"}
{"prompt":"Theorem 2. Let $f$ be"}
[{"role":"user","content":"Plan three days in Japan on a small budget."}]
{"prompt":"During the war, the regiment"}
{"prompt":"Ingredients\n\n- 2"}
{"prompt":"这个问题的关键在于"}
{"prompt":"Shares fell 4.2% on Tuesday after"}
[{"role":"system","content":"You are a patient tutor."},{"role":"user","content":"What caused the French Revolution?"}]
{"prompt":"The film follows"}
{"prompt":"# Installation\n\nTo build"}
{"prompt":"It was nearly dark when the old man"}
[{"role":"user","content":"Describe a made-up employee as JSON, then as a table."}]
{"prompt":"Patients with chronic"}
{"prompt":"Die Geschichte der"}
{"prompt":"Q: What is the difference between"}
{"prompt":"The storm formed on"}
[{"role":"user","content":"Write an email that declines a job offer."}]
{"prompt":"package main\n\nimport ("}
{"prompt":"Philosophers have long disagreed about"}
{"prompt":"The game received mixed reviews from"}
[{"role":"user","content":"¿Cuáles son las ventajas de vivir en una ciudad pequeña?"}]
{"prompt":"Mr. Speaker, I rise today"}
{"prompt":"Step 1: Turn off"}
{"prompt":"The church was built between"}
[{"role":"user","content":"Solve 3x^2 - 5x - 2 = 0 and check the answer."}]
{"prompt":"I bought this for my"}
{"prompt":"<div class=\""}
{"prompt":"When the moon is low\n"}
[{"role":"user","content":"I can't sleep and I keep worrying about work. Any advice?"}]
{"prompt":"В начале прошлого века"}
{"prompt":"Table 3 lists the"}
{"prompt":"INTERVIEWER: How did you"}
{"prompt":"The river rises in"}
[{"role":"user","content":"Write a C++ function that merges two sorted vectors, with tests."}]
{"prompt":"Police said the"}
{"prompt":"In the beginning, the gods"}
{"prompt":"An electric motor converts"}
[{"role":"user","content":"Compare renting and buying a home."}]
{"prompt":"CREATE TABLE"}
{"prompt":"Her first novel,"}
{"prompt":"日本の伝統的な"}
{"prompt":"The court held that"}
[{"role":"user","content":"Translate into French and Italian: The museum closes early on Mondays."}]
{"prompt":"Hi all, I'm getting this error when I"}
{"prompt":"Chapter 1\n\n"}
{"prompt":"The election was held on"}
{"prompt":"A"}
)jsonl";

}  // namespace weft::fitting
