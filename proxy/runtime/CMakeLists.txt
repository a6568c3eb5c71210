pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
sallyport_library(runtime COLD sallyport_gateway sallyport_sandbox PkgConfig::PROMETHEUS)
