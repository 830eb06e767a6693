weft_library(formats SOURCES format.cpp floats.cpp nearest.cpp small_blocks.cpp super_blocks.cpp USES weft_base)
# A fused multiply-add rounds differently, and encoding must give the same bytes on every machine.
target_compile_options(weft_formats PRIVATE -ffp-contract=off)
