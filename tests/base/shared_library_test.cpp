#include "proxy/base/shared_library.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <idn2.h>

extern "C" int sallyport_no_such_function();

namespace sallyport {
namespace {

struct Present : SharedLibrary {
  Present() : SharedLibrary("libidn2.so.0") {}
  SALLYPORT_IMPORT(idn2_strerror_name);
};

struct Absent : SharedLibrary {
  Absent() : SharedLibrary("libsallyport-absent.so.1") {}
  SALLYPORT_IMPORT(idn2_strerror_name);
};

struct TooOld : Present {
  SALLYPORT_IMPORT(sallyport_no_such_function);
};

TEST(SharedLibrary, CallsAnImportedFunction) {
  ASSERT_TRUE(library<Present>().status());
  EXPECT_STREQ(library<Present>().idn2_strerror_name(IDN2_OK), "IDN2_OK");
}

TEST(SharedLibrary, NamesWhatIsMissing) {
  EXPECT_THAT(library<Absent>().status().error().message, testing::StartsWith("cannot load libsallyport-absent.so.1"));
  EXPECT_THAT(library<TooOld>().status().error().message,
              testing::StartsWith("libidn2.so.0 has no function sallyport_no_such_function"));
}

}  // namespace
}  // namespace sallyport
