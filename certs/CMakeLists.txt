sallyport_library(certs sallyport_base OpenSSL::Crypto)
