sallyport_library(audit sallyport_vault Boost::json OpenSSL::Crypto)
