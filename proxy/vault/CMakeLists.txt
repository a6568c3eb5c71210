sallyport_library(vault COLD sallyport_outbound sallyport_policy Boost::json OpenSSL::Crypto)
