pkg_check_modules(CARES REQUIRED IMPORTED_TARGET libcares)
sallyport_library(net sallyport_policy sallyport_certs Boost::headers OpenSSL::SSL PkgConfig::CARES)
