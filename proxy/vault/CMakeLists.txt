sallyport_library(vault sallyport_outbound sallyport_policy Boost::json OpenSSL::Crypto)
