weft_library(base SOURCES error.cpp)
