weft_library(formats SOURCES format.cpp bf16.cpp f16.cpp f32.cpp q4_0.cpp q8_0.cpp USES weft_base)
# A fused multiply-add rounds differently, and encoding must give the same bytes on every machine.
target_compile_options(weft_formats PRIVATE -ffp-contract=off)
