weft_library(graph SOURCES history.cpp scope.cpp USES weft_base)
