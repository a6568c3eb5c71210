# Google Benchmark cases, in one program: build/micro_bench.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(micro_bench ${sources})
target_link_libraries(micro_bench PRIVATE sallyport_credentials sallyport_certs benchmark::benchmark_main)
set_target_properties(micro_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
