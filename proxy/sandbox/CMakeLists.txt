pkg_check_modules(SANDBOX REQUIRED IMPORTED_TARGET libnftables libseccomp)
sallyport_library(sandbox sallyport_certs PkgConfig::SANDBOX)
