#include <sys/stat.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/output_file.h"
#include "file_fixtures.h"

namespace weft {
namespace {

using Files = ScratchFolder;

TEST(Error, IsOneShortLine) {
  EXPECT_STREQ(Error(ErrorKind::io, "a\r\nb\x1b[0m").what(), "a  b [0m");
  std::string accents = "x";
  for (int i = 0; i < 100000; ++i) accents += "é";
  const std::string message = Error(ErrorKind::io, accents + " is bad!").what();
  EXPECT_LT(message.size(), 2100U);
  EXPECT_THAT(message, testing::AllOf(testing::HasSubstr("é...é"), testing::EndsWith(" is bad!")));
}

TEST(ByteSource, SlicesStayInBounds) {
  const auto part = slice(slice(source_of("0123456789"), 2, 6), 1, 3);
  EXPECT_EQ(contents_of(*part), "345");
  EXPECT_EQ(part->mapped().size(), 3U);
  std::array<std::byte, 2> out{};
  EXPECT_FAILS(part->read(2, out).get(), "corrupt_file");
  EXPECT_FAILS(part->read(UINT64_MAX, out).get(), "corrupt_file");
  EXPECT_FAILS(slice(part, 1, UINT64_MAX), "corrupt_file");
}

TEST_F(Files, MapsOnlyRegularFiles) {
  save("empty", "");
  EXPECT_EQ(load("empty"), "");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_FAILS(map_file(folder / "pipe"), "pipe is not a regular file");
  EXPECT_FAILS(map_file(folder), "is not a regular file");
  EXPECT_FAILS(map_file(folder / "absent"), "absent: No such file");
}

TEST_F(Files, RefusesHugeTextWithoutReadingIt) {
  save("huge", "");
  resize_file(folder / "huge", kMaxTextBytes + 1);
  EXPECT_FAILS(load("huge"), "larger than the limit of 128 MiB");
}

TEST_F(Files, OutputAppearsOnlyAtCommit) {
  save("out", "old");
  {
    OutputFile abandoned(folder / "out");
    abandoned.write("lost");
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  OutputFile file(folder / "out");
  file.write("new");
  EXPECT_EQ(load("out"), "old");
  file.commit();
  EXPECT_EQ(load("out"), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(Files, OutputFollowsALinkAndReplacesOnlyFiles) {
  save("target", "old");
  create_symlink("target", folder / "link");
  OutputFile file(folder / "link");
  file.write("new");
  file.commit();
  EXPECT_EQ(load("target"), "new");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_FAILS(OutputFile{folder / "pipe"}, "not a regular file");
  EXPECT_FAILS(OutputFile{folder}, "not a regular file");
  EXPECT_FAILS(OutputFile{folder / "absent/out"}, "absent/out: No such file");
}

TEST(Json, AgreesWithTheLibrarysParser) {
  for (const char* text : {R"({"z": 1, "a": [-2, 0.5, null, true, {}, []], "z": {"k": "\u00e9"}})", "7", "[[]]",
                           "\xef\xbb\xbf{\r\n\"a\": 18446744073709551615}\r\n"}) {
    EXPECT_EQ(parse_json(text, "a.json").dump(), Json::parse(text).dump());
  }
}

TEST(Json, NamesTheFileAndThePlace) {
  EXPECT_FAILS(parse_json("{\n \"a\": ?}", "a.json"), "corrupt_file: a.json is not valid JSON at line 2, column 7");
  EXPECT_FAILS(parse_json("[1,", "a.json"), "ends too soon");
  EXPECT_FAILS(parse_json("", "the request", ErrorKind::invalid_input), "invalid_input: the request");
  EXPECT_FAILS(parse_json("\"\xff\"", "a.json"), "not valid JSON");
  EXPECT_FAILS(parse_json("1e999", "a.json"), "not valid JSON");
}

TEST(Json, LimitsNesting) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(parse_json(nested(kMaxJsonDepth), "a.json").dump(), nested(kMaxJsonDepth));
  EXPECT_FAILS(parse_json(nested(kMaxJsonDepth + 1), "a.json"), "nested more than 128");
  EXPECT_FAILS(parse_json(nested(1000000), "a.json"), "nested more than 128");
}

TEST(Json, ReadsAVocabulary) {
  std::string text = "{";
  for (int i = 0; i < 100000; ++i) text += "\"token" + std::to_string(i) + "\":" + std::to_string(i) + ",";
  text.back() = '}';
  EXPECT_EQ(parse_json(text, "vocab.json").dump(), text);
}

}  // namespace
}  // namespace weft
