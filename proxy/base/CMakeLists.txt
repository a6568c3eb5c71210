pkg_check_modules(IDN2 REQUIRED IMPORTED_TARGET libidn2)
sallyport_library(base OpenSSL::Crypto PkgConfig::IDN2 spdlog::spdlog Threads::Threads)
