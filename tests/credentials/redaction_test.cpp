#include "proxy/credentials/redaction.hpp"

#include <gtest/gtest.h>
#define ZLIB_CONST
#include <zlib.h>

#include "proxy/base/text.hpp"
#include "tests/credentials/pieces.hpp"

namespace sallyport::credentials {
namespace {

constexpr std::string_view secret = "sk-live/Zq8+7f3a9c41d2e8";
constexpr int gzip = 31, zlib = 15, raw_deflate = -15;

std::string stars(std::string_view text) {
  std::string mask(text.size(), '*');
  return mask;
}

std::string zipped(std::string_view text, int bits, bool pack = true) {
  z_stream stream{};
  std::string out(pack ? text.size() + 256 : 1 << 16, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  if (pack) {
    deflateInit2(&stream, 6, Z_DEFLATED, bits, 8, Z_DEFAULT_STRATEGY);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
  } else {
    inflateInit2(&stream, bits);
    inflate(&stream, Z_SYNC_FLUSH);
    inflateEnd(&stream);
  }
  return out.substr(0, out.size() - stream.avail_out);
}

// As much as can be had from it, whole or not.
std::string unzipped(std::string_view bytes, int bits) {
  return zipped(bytes, bits, false);
}

struct Reply {
  explicit Reply(std::vector<std::string> pieces, std::string_view needle = secret) : body(std::move(pieces)) {
    redaction.watch.needles.add(needle);
    redaction.watch.on_found = [this](std::string_view) { ++events; };
  }
  Reply& with(std::string_view name, std::string_view value) {
    (name == "accept-encoding" ? request.fields : head.fields).add(name, value);
    return *this;
  }
  http::Source& open() { return **at_once(redaction.open(request, head, body)); }
  Drained read() {
    const auto opened = at_once(redaction.open(request, head, body));
    return opened ? drain(**opened) : Drained{"", opened.error()};
  }

  Pieces body;
  http::RequestHead request;
  http::ResponseHead head{.status = 200, .body = {.follows = true}};
  Redaction redaction;
  int events = 0;
};

TEST(Redaction, MasksEverySpellingWhereverTheReplyIsSplit) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {secret, secret},
      {secret, "sk-live%2FZq8%2B7f3a9c41d2e8"},
      {secret, "sk%2dlive/Zq8%2b7f3a9c41d2e8"},
      {secret, R"(sk-live\/Zq8+7f3a9c41d2e8)"},
      {secret, R"(sk-live/Zq8\u002B7f3a9c41d2e8)"},
      {"/a b\"c\\d%25e", "/a b\"c\\d%25e"},
      {"/a b\"c\\d%25e", "%2Fa+b%22c%5Cd%2525e"},
      {"/a b\"c\\d%25e", R"(\/a b\"c\\d%25e)"},
      {"pässwört😀", R"(p\u00e4ssw\u00F6rt\ud83d\ude00)"},
      {"pässwört😀", "p%C3%A4ssw%C3%B6rt%F0%9F%98%80"},
      {"!@#$^&()", "%21%40%23%24%5E%26%28%29"},
  };
  for (const auto& [needle, spelling] : cases) {
    const std::string start(spelling.substr(0, 5));
    for (const auto& pieces : splits_of(concat(spelling, " ", start, spelling, spelling, ".", start))) {
      Reply reply(pieces, needle);
      const std::string mask = stars(spelling);
      ASSERT_EQ(reply.read().bytes, concat(mask, " ", start, mask, mask, ".", start));
      ASSERT_EQ(reply.events, 1);
    }
  }
}

// A small alphabet makes near misses and overlaps common.
TEST(Redaction, NeverPassesARandomSecretAndChangesNothingElse) {
  std::mt19937 random(1);
  const auto text_of = [&](std::size_t size) {
    std::string text(size, 'a');
    for (char& c : text) c = "aaaab-*"[random() % 7];
    return text;
  };
  int clean = 0, dirty = 0;
  for (int round = 0; round < 300; ++round) {
    const std::string needle = text_of(8 + random() % 4);
    std::string text;
    while (text.size() < 60) text += text_of(random() % 5) + needle.substr(0, random() % (needle.size() + 1));
    const bool holds = text.find(needle) != std::string::npos;
    ++(holds ? dirty : clean);
    for (const auto& pieces : splits_of(text)) {
      const std::string out = Reply(pieces, needle).read().bytes;
      ASSERT_EQ(out.find(needle), std::string::npos) << needle << " in " << text;
      ASSERT_EQ(out.size(), text.size());
      ASSERT_EQ(out != text, holds);
    }
  }
  EXPECT_GT(std::min(clean, dirty), 50);
}

TEST(Redaction, FindsTheSecretAtEveryOffsetOfALongPiece) {
  for (std::size_t at = 0; at < 700; ++at) {
    const std::string before(at, '7'), after(700 - at, '8');
    ASSERT_EQ(Reply({concat(before, secret, after)}).read().bytes, concat(before, stars(secret), after));
  }
}

TEST(Redaction, HoldsBackOnlyWhatCouldStartASecret) {
  Reply reply({"data: one\n\n", "data: sk-li", "ttle\n\n", ""});
  http::Source& stage = reply.open();
  for (const std::string_view expected : {"data: one\n\n", "data: ", "sk-little\n\n"}) {
    EXPECT_EQ(at_once(stage.read())->bytes, expected);
  }
}

TEST(Redaction, ChecksAStoredFileWithoutChangingIt) {
  for (const int bits : {gzip, zlib, raw_deflate}) {
    const std::string_view name = bits == gzip ? "gzip" : "deflate";
    const std::string clean = zipped("text, sk-live/Zq8 and sk-live/Zq8+7f", bits);
    for (const auto& pieces : splits_of(clean)) {
      ASSERT_EQ(Reply(pieces).with("content-encoding", name).read().bytes, clean);
    }
    for (const auto& pieces : splits_of(zipped(concat("text, ", secret, " and more"), bits))) {
      Reply reply(pieces);
      const Drained out = reply.with("content-encoding", name).read();
      ASSERT_TRUE(out.failure);
      ASSERT_TRUE(std::string_view("text, ").starts_with(unzipped(out.bytes, bits))) << unzipped(out.bytes, bits);
      ASSERT_EQ(reply.events, 1);
    }
  }
}

TEST(Redaction, MasksInsideGzipAcrossMembers) {
  const std::string bytes =
      zipped(concat("a ", secret.substr(0, 9)), gzip) + zipped(concat(secret.substr(9), "!"), gzip);
  for (const bool has_length : {true, false}) {
    for (const auto& pieces : splits_of(bytes)) {
      Reply reply(pieces);
      if (has_length) reply.head.body.length = bytes.size();
      const Drained out = reply.with("content-encoding", "gzip").with("accept-encoding", "gzip").read();
      ASSERT_FALSE(out.failure);
      ASSERT_EQ(unzipped(out.bytes, gzip), concat("a ", stars(secret), "!"));
      ASSERT_FALSE(reply.head.body.length);
    }
  }
}

TEST(Redaction, RefusesWhatItCannotSearch) {
  const std::string bytes = zipped("text", gzip);
  EXPECT_FALSE(Reply({bytes}).with("content-encoding", "identity, GZIP").read().failure);
  EXPECT_TRUE(Reply({bytes}).with("content-encoding", "br").read().failure);
  EXPECT_TRUE(Reply({bytes}).with("content-encoding", "gzip").with("content-encoding", "gzip").read().failure);
  EXPECT_TRUE(Reply({"plain"}).with("content-encoding", "gzip").read().failure);
  EXPECT_TRUE(
      Reply({bytes.substr(0, 14)}).with("content-encoding", "gzip").with("accept-encoding", "gzip").read().failure);
  std::vector<std::string> bomb(100, zipped(std::string(1 << 20, '\0'), gzip));
  EXPECT_TRUE(Reply(bomb).with("content-encoding", "gzip").read().failure);
  bomb.resize(50);
  EXPECT_FALSE(Reply(bomb).with("content-encoding", "gzip").read().failure);
}

std::string frame(unsigned flags, std::string_view payload) {
  return concat(std::string{static_cast<char>(flags), static_cast<char>(payload.size())}, payload);
}

TEST(Redaction, MasksAcrossWebSocketFragmentsAndInControlFrames) {
  const auto stream = [](std::string_view text) {
    return frame(0x01, text.substr(0, 6)) + frame(0x89, text) + frame(0x00, "") + frame(0x80, text.substr(6)) +
           std::string("\x82\x7e\x00\x80", 4) + std::string(128 - text.size(), '.') + std::string(text);
  };
  for (const auto& pieces : splits_of(stream(secret))) {
    Reply reply(pieces);
    reply.head.status = 101;
    ASSERT_EQ(reply.read().bytes, stream(stars(secret)));
  }
}

TEST(Redaction, DoesNotHoldTheEndOfAMessageNorPassACompressedOne) {
  Reply socket({frame(0x81, "ask-"), frame(0xc1, "deflated"), ""});
  socket.head.status = 101;
  http::Source& stage = socket.open();
  EXPECT_EQ(at_once(stage.read())->bytes, frame(0x81, "ask-"));
  EXPECT_FALSE(at_once(stage.read()));

  const std::string message("\0\0\0\0\3ask", 8);
  Reply grpc({message, ""});
  EXPECT_EQ(at_once(grpc.with("content-type", "application/grpc+proto").open().read())->bytes, message);
}

}  // namespace
}  // namespace sallyport::credentials
