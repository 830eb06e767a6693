weft_library(chat
  SOURCES choice.cpp completion.cpp parameters.cpp prompt.cpp reply_grammar.cpp reply_parser.cpp request.cpp
          schema.cpp tool_format.cpp tools.cpp
  USES weft_engine)
# Nothing here is hot, and JSON's templates are slow to optimize.
target_compile_options(weft_chat PRIVATE -O1)
