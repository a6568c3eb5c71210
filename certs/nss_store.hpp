// A trusted CA in the form that Chromium reads.
#pragma once

#include <map>
#include <string>

#include "proxy/base/result.hpp"

namespace sallyport::certs {

// The files, by name, of an NSS database that trusts the first certificate of `ca_pem` for servers. There are none
// on a machine without NSS, where no Chromium runs either. Making them is slow, so they are kept in `cache_folder`.
Result<std::map<std::string, std::string>> nss_store(const std::string& ca_pem, const std::string& cache_folder);

}  // namespace sallyport::certs
