#include "proxy/dns/message.hpp"

#include <gtest/gtest.h>

namespace sallyport::dns {
namespace {

using namespace std::string_literals;

std::string packet(const std::string& name) {
  return "\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0"s + name + "\x00\x01\x00\x01"s;
}

TEST(DnsMessage, AnswersWithTheQuestionAsItWasSpelled) {
  const std::string asked = packet("\x01Z\x02io\0"s);
  const auto query = parse_query(asked);
  EXPECT_EQ(query->name, "Z.io");
  EXPECT_EQ(write_reply(*query, Rcode::ok, IpAddress::parse("198.18.0.1")),
            "\x12\x34\x85\x80\x00\x01\x00\x01\0\0\0\0\x01Z\x02io\0\x00\x01\x00\x01"
            "\xc0\x0c\x00\x01\x00\x01\0\0\0\x3c\x00\x04\xc6\x12\x00\x01"s);
}

TEST(DnsMessage, ADotInsideALabelIsNotASeparator) {
  EXPECT_EQ(parse_query(packet("\x04z.io\0"s))->name, "z\\.io");
}

TEST(DnsMessage, BrokenQuestionsAreFormatErrorsAndRepliesAreIgnored) {
  const std::string whole = packet("\x01z\0"s);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    const std::string cut = whole.substr(0, size);
    const auto query = parse_query(cut);
    EXPECT_TRUE(size < 12 ? !query : query->problem == Rcode::format_error) << size;
  }
  std::string long_name;
  for (int i = 0; i < 128; ++i) long_name += "\x01z";
  for (const std::string& name : {"\xc0\x0c"s, long_name + '\0'}) {
    EXPECT_EQ(parse_query(packet(name))->problem, Rcode::format_error);
  }
  EXPECT_FALSE(parse_query(write_reply(*parse_query(whole), Rcode::no_name, std::nullopt)));
}

}  // namespace
}  // namespace sallyport::dns
