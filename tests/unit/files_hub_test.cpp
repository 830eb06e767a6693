#include "file_fixtures.h"
#include "files/folder.h"
#include "files/hub_model.h"
#include "files/resolve_model.h"

namespace weft {
namespace {

using testing::ElementsAre;
using Names = std::vector<std::string>;
using LocalModel = ScratchFolder;

HubModel model_named(std::string_view text) { return parse_hub_model(text).value_or(HubModel{}); }

Names chosen(std::string_view model, const Names& names, bool weights = true) {
  std::vector<HubFile> files;
  for (const std::string& name : names) files.push_back({name});
  Names result;
  for (const HubFile& file : choose_files(model_named(model), files, weights).files) result.push_back(file.name);
  return result;
}

TEST(HubModel, ParsesNames) {
  EXPECT_THAT(model_named("o/r.1-b"), testing::FieldsAre("o/r.1-b", "", "main"));
  EXPECT_THAT(model_named("o/r:Q4_0@refs/pr/1"), testing::FieldsAre("o/r", "Q4_0", "refs/pr/1"));
  EXPECT_THAT(model_named("o/r@v1:q8_0"), testing::FieldsAre("o/r", "q8_0", "v1"));
  for (const char* text : {"", "r", "/r", "o/", "./r", "../r", "o/r/x", "o--p/r", "o/r:", "o/r@", "o/r@../x", "o/r:a:b",
                           "o/r r", "~/r", "https://host/o/r"}) {
    EXPECT_FALSE(parse_hub_model(text)) << text;
  }
}

TEST(HubModel, EscapesUrls) {
  const HubModel model = model_named("o/r@refs/pr/1");
  EXPECT_EQ(listing_url("http://hub/", model), "http://hub/api/models/o/r/revision/refs%2Fpr%2F1?blobs=true");
  EXPECT_EQ(file_url("http://hub", model, "abc", "d/é #?.gguf"), "http://hub/o/r/resolve/abc/d/%C3%A9%20%23%3F.gguf");
}

TEST(Folder, NamesCannotLeaveIt) {
  for (const char* name : {"a", ".a", "a/b..c", "a b/c.gguf"}) EXPECT_TRUE(stays_in_folder(name)) << name;
  for (const char* name : {"", ".", "..", "/a", "a/", "a//b", "a/../../b", "..\\a", "C:a", "%2E%2e/a", "a\n"}) {
    EXPECT_FALSE(stays_in_folder(name)) << name;
  }
}

TEST(HubModel, KeepsOnlySafeNamesAndDigests) {
  const std::string sha1(40, 'a');
  const std::string sha256(64, 'b');
  const HubListing listing = parse_hub_listing(
      R"({"sha": ")" + sha1 + R"(", "siblings": [{"rfilename": "../out"}, {"rfilename": "bare", "blobId": "../x"},)" +
      R"({"rfilename": "small", "size": 1, "lfs": null, "blobId": ")" + sha1 + R"("},)" +
      R"({"rfilename": "large", "size": 5000000000, "blobId": ")" + sha1 + R"(", "lfs": {"sha256": ")" + sha256 +
      R"("}}]})");
  EXPECT_THAT(listing.files,
              ElementsAre(testing::FieldsAre("bare", std::nullopt, ""), testing::FieldsAre("small", 1U, sha1),
                          testing::FieldsAre("large", 5000000000U, sha256)));
  EXPECT_FAILS(parse_hub_listing(R"({"sha": "../x", "siblings": []})"), "no valid commit");
  EXPECT_FAILS(parse_hub_listing("[]"), "malformed");
  EXPECT_FAILS(parse_hub_listing("<html>"), "not valid JSON");
}

TEST(HubModel, PrefersTheCheckpointAndTakesOnlyWhatItNeeds) {
  const Names files = {"README.md",        "consolidated.safetensors", "model.safetensors",
                       "onnx/config.json", "tokenizer.json",           "m.Q4_0.gguf",
                       "config.json",      "pytorch_model.bin"};
  EXPECT_THAT(chosen("o/r", files), ElementsAre("config.json", "tokenizer.json", "model.safetensors"));
  EXPECT_THAT(chosen("o/r", files, false), ElementsAre("config.json", "tokenizer.json"));
  EXPECT_THAT(chosen("o/r:Q4_0", files), ElementsAre("m.Q4_0.gguf"));
  EXPECT_FAILS(chosen("o/r", {"config.json", "pytorch_model.bin"}), "neither a GGUF file nor");
}

TEST(HubModel, MatchesWholeTags) {
  const Names files = {"config.json",
                       "m-Q4_0_4_4.gguf",
                       "m-Q4_0.gguf",
                       "m-BF16.gguf",
                       "m.f16.gguf",
                       "mmproj-f16.gguf",
                       "m-Q4_K_M.gguf",
                       "Q8_0/m-00002-of-00002.gguf",
                       "Q8_0/m-00001-of-00002.gguf"};
  EXPECT_THAT(chosen("o/r", files), ElementsAre("m-Q4_0.gguf"));
  EXPECT_THAT(chosen("o/r:q4_0", files), ElementsAre("m-Q4_0.gguf"));
  EXPECT_THAT(chosen("o/r:F16", files), ElementsAre("m.f16.gguf"));
  EXPECT_THAT(chosen("o/r:Q8_0", files), ElementsAre("Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"));
  EXPECT_FAILS(chosen("o/r:Q4_K", files), "no GGUF file tagged Q4_K; it has Q8_0/m-00001-of-00002.gguf, m-BF16.gguf");
  EXPECT_FAILS(chosen("o/r", {"m-00001-of-00002.gguf"}), "lacks m-00002-of-00002.gguf");
}

TEST(HubModel, NeverGuessesBetweenModels) {
  const Names sizes = {"1b-Q4_0.gguf", "3b-Q4_0.gguf"};
  EXPECT_FAILS(chosen("o/r:Q4_0", sizes), "several GGUF files");
  EXPECT_THAT(chosen("o/r:3b-Q4_0.gguf", sizes), ElementsAre("3b-Q4_0.gguf"));
  EXPECT_THAT(chosen("o/r", {"model.gguf"}), ElementsAre("model.gguf"));
  EXPECT_THAT(chosen("o/r", {"q4_0-00001-of-00002.gguf", "q4_0-00002-of-00002.gguf", "q4_0.gguf"}),
              ElementsAre("q4_0.gguf"));
}

TEST_F(LocalModel, IsFoundOrNamed) {
  save("m.gguf", "");
  save("model.safetensors", "");
  EXPECT_EQ(resolve_model(folder.string()), folder);
  EXPECT_EQ(resolve_model((folder / "m.gguf").string()), folder / "m.gguf");
  EXPECT_FAILS(resolve_model((folder / "model.safetensors").string()), "name its folder instead");
  EXPECT_FAILS(resolve_model((folder / "absent").string()), "no such file or folder");
  EXPECT_FAILS(resolve_model("models/absent.gguf"), "no such file or folder: models/absent.gguf");
  EXPECT_FAILS(resolve_model("absent"), "owner/repo");
}

}  // namespace
}  // namespace weft
