#include "proxy/base/text.hpp"

#include <gtest/gtest.h>

namespace sallyport {
namespace {

TEST(Text, Base64RoundTripsAndIsStrict) {
  for (const char* text : {"", "a", "ab", "abc", "user:pass"}) EXPECT_EQ(base64_decode(base64_encode(text)), text);
  EXPECT_EQ(base64_decode("YQ"), "a");
  for (const char* text : {"Y", "Y Q==", "YQ==YQ==", "YQ==="}) EXPECT_FALSE(base64_decode(text)) << text;
}

TEST(Text, PercentEscapes) {
  EXPECT_EQ(percent_encode("a b&/~"), "a%20b%26%2F~");
  EXPECT_EQ(percent_decode("a%2fb+"), "a/b+");
  EXPECT_FALSE(percent_decode("a%2"));
}

TEST(Text, UntrustedBytesStayText) {
  EXPECT_EQ(printable("a\x1b[2J\n\xff"), "a\\x1b[2J\\x0a\\xff");
  EXPECT_EQ(shell_quote("it's $x"), "'it'\\''s $x'");
}

TEST(Text, DecimalsHaveNoSignOrOverflow) {
  EXPECT_EQ(parse_decimal("007"), 7U);
  for (const char* text : {"", "-1", "+1", "1 ", "18446744073709551616"}) EXPECT_FALSE(parse_decimal(text)) << text;
}

}  // namespace
}  // namespace sallyport
