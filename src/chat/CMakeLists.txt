weft_library(chat SOURCES completion.cpp parameters.cpp prompt.cpp request.cpp USES weft_engine)
