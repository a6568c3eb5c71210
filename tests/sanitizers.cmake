# The flags of -DSALLYPORT_SANITIZE=address or thread. They take the place of the release build's, so assertions are on.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "SALLYPORT_SANITIZE needs clang: add -DCMAKE_CXX_COMPILER=clang++-19")
endif()

if(SALLYPORT_SANITIZE STREQUAL address)
  # With libFuzzer's counters, so that one build serves the fuzzers, the unit tests and the program.
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
  add_compile_definitions(__SANITIZE_ADDRESS__=1)
elseif(SALLYPORT_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
  add_compile_definitions(__SANITIZE_THREAD__=1)
else()
  message(FATAL_ERROR "SALLYPORT_SANITIZE is `${SALLYPORT_SANITIZE}`, and must be `address` or `thread`")
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer -U_FORTIFY_SOURCE -D_GLIBCXX_ASSERTIONS")
# Without the time stamps in a precompiled header, ccache can keep what uses it.
add_compile_options(${sanitizers} "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(${sanitizers})
set(cold_options -O0)

# Runs once every target exists.
function(adapt_targets_to_sanitizers)
  file(GLOB workbench policy/workbench/*.cpp)
  set_source_files_properties(${workbench} TARGET_DIRECTORY sallyport_policy
                              PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
endfunction()
cmake_language(DEFER CALL adapt_targets_to_sanitizers)
