#pragma once

#include <string_view>

namespace weft::validate {

// Sixteen each of conversation and prose, code, mathematics, and other languages.
inline constexpr std::string_view kBuiltInPrompts = R"jsonl(
[{"role":"user","content":"Why is the sky blue?"}]
[{"role":"user","content":"Give me three ideas for a rainy Sunday with small children."}]
[{"role":"user","content":"Write a two-line poem about a lighthouse."}]
[{"role":"user","content":"I have eggs, rice and a leek. What can I cook?"}]
[{"role":"user","content":"Make this more polite: send me the file now."}]
[{"role":"user","content":"Who wrote Pride and Prejudice, and when?"}]
[{"role":"user","content":"Is a tomato a fruit? Answer yes or no."}]
[{"role":"user","content":"My houseplant's leaves are turning yellow. What should I check?"}]
[{"role":"system","content":"You are a pirate."},{"role":"user","content":"How is the weather?"}]
[{"role":"system","content":"Reply in JSON."},{"role":"user","content":"List two planets."}]
[{"role":"user","content":"Hi!"},{"role":"assistant","content":"Hello!"},{"role":"user","content":"Thanks, bye."}]
[{"role":"user","content":"Summarise: the train was late, so we missed the ferry and slept at the port."}]
{"prompt":"The treaty was signed in the spring of 1815, after"}
{"prompt":"Dear Ms. Okafor,\n\nThank you for your letter of"}
{"prompt":"She opened the cellar door, and the first thing she noticed was"}
{"prompt":"Mitochondria are organelles that"}

[{"role":"user","content":"Write a Python function that reverses a string."}]
[{"role":"user","content":"What does `git rebase` do?"}]
[{"role":"user","content":"Write an SQL query that counts the orders of each customer."}]
[{"role":"user","content":"Fix this C: int *p; *p = 3;"}]
[{"role":"user","content":"Give me a regular expression for a hex colour."}]
[{"role":"user","content":"How do I find files over 1 GB on Linux?"}]
[{"role":"user","content":"Explain the difference between let and const in JavaScript."}]
[{"role":"user","content":"What is the time complexity of binary search?"}]
{"prompt":"def fibonacci(n):\n    if n < 2:\n        return"}
{"prompt":"#include <stdio.h>\n\nint main(void) {\n  for (int i = 0;"}
{"prompt":"const total = items.reduce((sum, item) =>"}
{"prompt":"SELECT name, COUNT(*) FROM users"}
{"prompt":"fn main() {\n    let mut numbers ="}
{"prompt":"<!doctype html>\n<html>\n<head>\n  <meta"}
{"prompt":"#!/bin/bash\nfor file in *.txt; do"}
{"prompt":"{\"name\": \"Ada\", \"languages\": ["}

[{"role":"user","content":"What is 17 times 23?"}]
[{"role":"user","content":"Solve 3x + 7 = 22 for x."}]
[{"role":"user","content":"A shirt costs $40 after a 20% discount. What did it cost before?"}]
[{"role":"user","content":"What is the derivative of x^2 sin(x)?"}]
[{"role":"user","content":"Prove that the square root of 2 is irrational."}]
[{"role":"user","content":"Two dice are rolled. How likely is a total of seven?"}]
[{"role":"user","content":"Which is larger, 9.11 or 9.9?"}]
[{"role":"user","content":"A car travels 150 km in 2.5 hours. What is its average speed?"}]
{"prompt":"2, 3, 5, 7, 11, 13,"}
{"prompt":"The area of a circle of radius r is"}
{"prompt":"$$\\int_0^1 x^2 \\, dx ="}
{"prompt":"Theorem. Every bounded monotone sequence of real numbers"}
{"prompt":"12 + 30 = 42\n25 + 14 = 39\n31 + 46 ="}
{"prompt":"Q: Tom has 5 apples and eats 2. How many are left?\nA:"}
{"prompt":"The eigenvalues of a real symmetric matrix are"}
{"prompt":"If all squares are rectangles and no rectangle is a circle, then"}

[{"role":"user","content":"Quelle est la meilleure saison pour visiter la Bretagne ?"}]
[{"role":"user","content":"Erkläre mir kurz, wie ein Kühlschrank funktioniert."}]
[{"role":"user","content":"¿Cómo se prepara una tortilla de patatas?"}]
[{"role":"user","content":"Consigliami un libro da leggere in vacanza."}]
[{"role":"user","content":"请用一句话介绍长城。"}]
[{"role":"user","content":"東京でおすすめの場所を教えてください。"}]
[{"role":"user","content":"Почему зимой дни короче?"}]
[{"role":"user","content":"ما هي عاصمة المغرب؟"}]
[{"role":"user","content":"भारत की सबसे लंबी नदी कौन सी है?"}]
[{"role":"user","content":"김치는 어떻게 만드나요?"}]
[{"role":"user","content":"Translate into French: the library closes at six."}]
[{"role":"user","content":"Habari za asubuhi? Nisaidie kupanga siku yangu."}]
{"prompt":"Era uma vez uma menina que morava perto do"}
{"prompt":"春天来了，公园里的"}
{"prompt":"Amsterdam is de hoofdstad van"}
{"prompt":"Il était déjà minuit lorsque le"}
)jsonl";

}  // namespace weft::validate
