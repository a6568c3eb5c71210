# One GoogleTest program for each source folder: tests/NAME/ builds build/tests/NAME_tests.
find_package(GTest REQUIRED CONFIG)
foreach(library IN LISTS libraries)
  string(REPLACE sallyport_ "" name ${library})
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(sources)
    add_executable(${name}_tests ${sources})
    target_link_libraries(${name}_tests PRIVATE ${library} GTest::gmock GTest::gtest_main)
    target_compile_definitions(${name}_tests PRIVATE SALLYPORT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    # Optimising test bodies triples their build time and checks nothing more.
    target_compile_options(${name}_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
  endif()
endforeach()
