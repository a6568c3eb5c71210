pkg_check_modules(POLICY_LIBRARIES REQUIRED IMPORTED_TARGET yaml-cpp libpsl)
sallyport_library(policy sallyport_base PkgConfig::POLICY_LIBRARIES)
