pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.87)
pkg_check_modules(CARES REQUIRED IMPORTED_TARGET libcares)
sallyport_library(outbound COLD sallyport_policy PkgConfig::CURL PkgConfig::CARES OpenSSL::SSL)
