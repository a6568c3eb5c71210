sallyport_library(gateway sallyport_credentials sallyport_dns Boost::json)
