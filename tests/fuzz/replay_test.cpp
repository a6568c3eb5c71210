// Runs every fuzz target on its seeds and its corpus.
#include <gtest/gtest.h>
#include <zlib.h>

#include <array>

#include "tests/fuzz/support/harness.hpp"

namespace sallyport::fuzz {
namespace {

// zlib reads a file that is not compressed as it is.
std::string content_of(const std::string& path) {
  gzFile file = gzopen(path.c_str(), "rb");
  std::string content;
  std::array<char, 1 << 16> block{};
  for (int size = 0; (size = gzread(file, block.data(), block.size())) > 0;) content.append(block.data(), size);
  EXPECT_EQ(gzclose(file), Z_OK) << path;
  return content;
}

// The escapes are \n, \r, \\ and \xNN. The memory has the input's exact size, so that a read past its end is noticed.
std::vector<char> unescaped(std::string_view line) {
  std::string bytes;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] != '\\') {
      bytes += line[at];
    } else if (const char kind = line.at(++at); kind == 'x') {
      bytes += static_cast<char>(hex_value(line.at(at + 1)) * 16 + hex_value(line.at(at + 2)));
      at += 2;
    } else {
      bytes += kind == 'n' ? '\n' : kind == 'r' ? '\r' : kind;
    }
  }
  return {bytes.begin(), bytes.end()};
}

TEST(Fuzz, EveryTargetHoldsOnItsSeedsAndItsCorpus) {
  ASSERT_FALSE(targets().empty());
  for (const auto& [name, target] : targets()) {
    for (const char* file : {"seeds.txt", "corpus.txt.gz"}) {
      const std::string path = concat(SALLYPORT_SOURCE_DIR "/tests/fuzz/", name, "/", file);
      const std::string content = content_of(path);
      EXPECT_FALSE(content.empty()) << path;
      std::string_view rest = content;
      for (int number = 1; !rest.empty(); ++number) {
        const std::string_view line = take_until(rest, '\n');
        if (line.starts_with('#')) continue;
        const std::vector<char> input = unescaped(line);
        EXPECT_NO_THROW(target({input.data(), input.size()})) << path << ":" << number;
      }
    }
  }
}

TEST(Fuzz, PiecesMakeUpTheirInput) {
  const std::string input(500, 'x');
  const std::vector<std::string> pieces = cut(input);
  std::string joined;
  for (const std::string& piece : pieces) joined += piece;
  EXPECT_EQ(joined, input);
  EXPECT_GT(pieces.size(), 3U);
  EXPECT_THROW(require_same(joined, "other"), std::logic_error);
}

}  // namespace
}  // namespace sallyport::fuzz
