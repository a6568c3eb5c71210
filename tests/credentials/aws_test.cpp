#include <gtest/gtest.h>

#include <filesystem>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"
#include "proxy/credentials/aws_chunks.hpp"
#include "proxy/credentials/aws_claim.hpp"
#include "tests/credentials/pieces.hpp"

namespace sallyport::credentials::aws {
namespace {

std::string contents(const std::filesystem::path& path) {
  return *read_file(path, 1 << 16);
}

// The suite's requests are not strict HTTP: they end lines with LF, fold them, and have raw spaces in paths.
std::string_view load(std::string& text, http::RequestHead& head) {
  for (std::size_t at = 0; (at = text.find("\n ")) != std::string::npos;) text[at] = ' ';
  std::string_view rest = text;
  std::string_view line = take_until(rest, '\n');
  head.method = take_until(line, ' ');
  head.target = line.substr(0, line.rfind(' '));
  while (!(line = take_until(rest, '\n')).empty()) {
    const std::string_view name = take_until(line, ':');
    head.fields.add(name, line);
  }
  return rest;
}

TEST(AwsSignature, PassesThePublishedSuite) {
  const std::filesystem::path suite = SALLYPORT_SOURCE_DIR "/../shared/data/aws-sigv4/v4";
  if (!exists(suite)) GTEST_SKIP() << "aws-c-auth's signing suite is not in " << suite;
  int count = 0;
  for (const auto& folder : std::filesystem::directory_iterator(suite)) {
    const std::string context = contents(folder.path() / "context.json");
    for (const std::string_view way : {"header", "query"}) {
      const auto file = [&](std::string_view name) { return contents(folder.path() / concat(way, "-", name, ".txt")); };
      SCOPED_TRACE(concat(folder.path().filename().string(), " ", way));
      std::string text = file("signed-request");
      if (way == "query" && context.find("\"omit_session_token\": true") != std::string::npos) {
        const std::size_t at = text.find("&X-Amz-Security-Token=");
        text.erase(at, text.find('&', at + 1) - at);
      }
      http::RequestHead head;
      const std::string hash = hex_sha256(load(text, head));
      const auto claim = read_claim(head);
      ASSERT_TRUE(claim) << claim.error().message;
      const bool as_is = context.find("\"normalize\": false") != std::string::npos;
      const Signed request{head.method, head.target, head.fields.list, claim->names, hash, as_is};
      EXPECT_EQ(canonical_request(request).reveal(), file("canonical-request"));
      EXPECT_EQ(Signer("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", claim->scope).sign_request(request),
                file("signature"));
      EXPECT_EQ(claim->signature, file("signature"));
      ++count;
    }
  }
  EXPECT_EQ(count, 76);
}

TEST(AwsSignature, EscapesAPathOnceForS3AndTwiceForOthers) {
  Signed request{"GET", "/a%20b//c=d?b=%7e+x&a"};
  EXPECT_TRUE(canonical_request(request).reveal().starts_with("GET\n/a%2520b/c%3Dd\na=&b=~%20x\n"));
  request.path_as_is = true;
  EXPECT_TRUE(canonical_request(request).reveal().starts_with("GET\n/a%20b//c%3Dd\n"));
}

// The key and the answers are those of the example in S3's manual.
Signer example(std::string_view key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY") {
  Signer signer(key, {"20130524T000000Z", "us-east-1", "s3"});
  signer.chain_to("4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9");
  return signer;
}

TEST(AwsSignature, SignsChunksAndTrailersAsS3Does) {
  Signer signer = example();
  EXPECT_EQ(signer.sign_chunk(hex_sha256(std::string(65536, 'a'))),
            "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648");
  EXPECT_EQ(signer.sign_chunk(hex_sha256(std::string(1024, 'a'))),
            "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497");
  EXPECT_EQ(signer.sign_chunk(hex_sha256("")), "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9");
  signer.chain_to("e05ab64fe1dfdbf0b5870abbaabdb063c371d4e96f2767e6934d90529c5ae850");
  EXPECT_EQ(signer.sign_trailer(hex_sha256("x-amz-checksum-crc32c:wdBDMA==\n")),
            "41e14ac611e27a8bb3d66c3bad6856f209297767d5dd4fc87d8fa9e422e03faf");
}

// `line_end` follows the checksum; without one there is no trailer.
std::string chunked(Signer signer, std::string_view line_end) {
  std::string body;
  for (const std::string_view data : {"first\r\n", "second"}) {
    body += concat(std::to_string(data.size()), ";chunk-signature=", signer.sign_chunk(hex_sha256(data)), "\r\n", data,
                   "\r\n");
  }
  body += concat("0;chunk-signature=", signer.sign_chunk(hex_sha256("")), "\r\n");
  if (!line_end.empty()) {
    body += concat("sum:1", line_end, "x-amz-trailer-signature:", signer.sign_trailer(hex_sha256("sum:1\n")), "\r\n");
  }
  return body + "\r\n";
}

Drained resigned(std::vector<std::string> pieces, bool has_trailer) {
  Signer sandbox = example("worthless"), real = example();
  Pieces body(std::move(pieces));
  ChunkStage stage(body, sandbox, real, has_trailer);
  return drain(stage);
}

TEST(AwsChunks, AreSignedAgainWhereverTheBodyIsSplit) {
  for (const std::string_view line_end : {"", "\r\n", "\n\r\n"}) {
    const std::string expected = chunked(example(), line_end);
    for (const auto& pieces : splits_of(chunked(example("worthless"), line_end))) {
      const Drained out = resigned(pieces, !line_end.empty());
      ASSERT_FALSE(out.failure) << out.failure->message;
      ASSERT_EQ(out.bytes, expected);
    }
  }
}

TEST(AwsChunks, AreRefusedIfAnyByteIsChangedOrTheEndIsMissing) {
  const std::string body = chunked(example("worthless"), "\r\n");
  for (std::size_t at = 0; at < body.size(); ++at) {
    std::string changed = body;
    changed[at] ^= 1;
    EXPECT_TRUE(resigned({changed}, true).failure) << at;
    EXPECT_EQ(resigned({body.substr(0, at)}, true).failure.has_value(), at < body.size() - 4) << at;
  }
  EXPECT_EQ(resigned({"100001" + body.substr(1)}, true).failure->reason, Reason::too_large);
}

TEST(AwsClaim, RefusesWhatCannotBeSignedAgainSafely) {
  const auto reads = [](std::string_view scope, std::string_view names, std::string_view date = "20130524T000000Z") {
    const std::string value = concat(algorithm, " Credential=k/", scope, ",SignedHeaders=", names, ",Signature=0");
    http::RequestHead head;
    head.fields.list = {{"Authorization", value}, {"X-Amz-Date", date}};
    return static_cast<bool>(read_claim(head));
  };
  EXPECT_TRUE(reads("20130524/eu/s3/aws4_request", "host;range"));
  EXPECT_FALSE(reads("20130525/eu/s3/aws4_request", "host"));
  EXPECT_FALSE(reads("20130524/e u/s3/aws4_request", "host"));
  EXPECT_FALSE(reads("20130524/eu/s3/aws4_request", "range"));
  EXPECT_FALSE(reads("20130524/eu/s3/aws4_request", "host;host"));
  EXPECT_FALSE(reads("20130231/eu/s3/aws4_request", "host", "20130231T000000Z"));
}

}  // namespace
}  // namespace sallyport::credentials::aws
