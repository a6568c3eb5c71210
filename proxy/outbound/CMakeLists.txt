pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.87)
sallyport_library(outbound sallyport_base PkgConfig::CURL)
