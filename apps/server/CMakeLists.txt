weft_library(server SOURCES dispatcher.cpp guard.cpp server.cpp USES weft_chat)
target_link_libraries(weft_server PRIVATE weft_httplib)
target_include_directories(weft_server PUBLIC ${PROJECT_SOURCE_DIR}/apps)
target_compile_options(weft_server PRIVATE -O1)
