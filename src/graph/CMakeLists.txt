weft_library(graph SOURCES scope.cpp USES weft_base)
