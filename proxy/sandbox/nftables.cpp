#include "proxy/sandbox/nftables.hpp"

#include <nftables/libnftables.h>

#include "proxy/base/shared_library.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::sandbox {
namespace {

// `serve` never needs it, or the four libraries that it brings.
struct Library : SharedLibrary {
  Library() : SharedLibrary("libnftables.so.1") {}

  SALLYPORT_IMPORT(nft_ctx_buffer_error);
  SALLYPORT_IMPORT(nft_ctx_buffer_output);
  SALLYPORT_IMPORT(nft_ctx_free);
  SALLYPORT_IMPORT(nft_ctx_get_error_buffer);
  SALLYPORT_IMPORT(nft_ctx_get_output_buffer);
  SALLYPORT_IMPORT(nft_ctx_new);
  SALLYPORT_IMPORT(nft_ctx_output_set_flags);
  SALLYPORT_IMPORT(nft_run_cmd_from_buffer);
};

}  // namespace

Result<std::string> Nftables::run(const std::string& commands) {
  const auto& nft = library<Library>();
  if (const Status loaded = nft.status(); !loaded) return loaded.error();
  if (!context_) {
    std::shared_ptr<nft_ctx> made(nft.nft_ctx_new(NFT_CTX_DEFAULT), nft.nft_ctx_free);
    if (!made || nft.nft_ctx_buffer_error(made.get()) != 0 || nft.nft_ctx_buffer_output(made.get()) != 0) {
      return Error{"cannot start nftables"};
    }
    context_ = std::move(made);
  }
  // With JSON output, the library first tries the input as JSON too.
  nft.nft_ctx_output_set_flags(context_.get(), commands.starts_with("list ") ? NFT_CTX_OUTPUT_JSON : 0);
  const bool done = nft.nft_run_cmd_from_buffer(context_.get(), commands.c_str()) == 0;
  std::string output = nft.nft_ctx_get_output_buffer(context_.get());
  std::string_view said = nft.nft_ctx_get_error_buffer(context_.get());
  if (!done) return Error{printable(take_until(said, '\n'))};
  return output;
}

}  // namespace sallyport::sandbox
