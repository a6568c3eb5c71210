# One GoogleTest program for each source folder: tests/NAME/ builds build/tests/NAME_tests.
find_package(GTest REQUIRED CONFIG)

# Optimising test bodies triples their build time and checks nothing more.
add_library(test_settings INTERFACE)
target_link_libraries(test_settings INTERFACE GTest::gmock GTest::gtest_main)
target_compile_definitions(test_settings INTERFACE SALLYPORT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_settings INTERFACE -O0 -U_FORTIFY_SOURCE -fPIC)
add_library(test_headers OBJECT ${PROJECT_BINARY_DIR}/no_code.cpp)
target_link_libraries(test_headers PRIVATE test_settings)
target_precompile_headers(test_headers PRIVATE ${common_headers} <gmock/gmock.h> <gtest/gtest.h>)

foreach(library IN LISTS libraries)
  string(REPLACE sallyport_ "" name ${library})
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(sources)
    add_executable(${name}_tests ${sources})
    target_link_libraries(${name}_tests PRIVATE ${library} test_settings)
    target_precompile_headers(${name}_tests REUSE_FROM test_headers)
  endif()
endforeach()

if(SALLYPORT_SANITIZE)
  target_sources(sallyport PRIVATE sanitizer_options.cpp)
endif()
add_subdirectory(fuzz)
