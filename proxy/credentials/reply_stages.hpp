// The body stages that keep a secret out of a reply: one for each way in which a body may be wrapped.
#pragma once

#include <functional>
#include <memory>

#include "proxy/credentials/redactor.hpp"
#include "proxy/http/stream.hpp"

namespace sallyport::credentials {

using http::Failure;
using http::Outcome;
using net::Task;

// Searches one exchange's replies, and tells the gateway of the first secret in them.
class Watch {
 public:
  Needles needles;
  std::function<void(std::string_view where)> on_found;

  void found(std::string_view where) {
    if (!std::exchange(told_, true)) on_found(where);
  }
  // `text`, or a masked copy that `owner` keeps.
  std::string_view masked(std::string_view text, http::Fields& owner, std::string_view where);
  void mask(http::Fields& fields, std::string_view where);
  // A piece with its trailers masked.
  http::Piece finished(std::string_view bytes, const http::Piece& original);

 private:
  bool told_ = false;
};

// A body as it is.
class PlainStage final : public http::Source {
 public:
  PlainStage(http::Source& from, Watch& watch) : from_(from), watch_(watch), redactor_(watch.needles) {}

  Task<Outcome<http::Piece>> read() override;
  bool ready() override { return from_.ready(); }

 private:
  http::Source& from_;
  Watch& watch_;
  Redactor redactor_;
};

// A body that is read whole before it is given on, as one piece, any number of times.
class WholeBody final : public http::Source {
 public:
  WholeBody() = default;
  WholeBody(const WholeBody&) = delete;
  WholeBody& operator=(const WholeBody&) = delete;
  ~WholeBody() override { wipe(bytes); }

  // False if the body is over `most` bytes.
  Task<Outcome<bool>> fill(http::Source& from, std::size_t most);
  Task<Outcome<http::Piece>> read() override;
  bool ready() override { return true; }

  std::string bytes;

 private:
  http::Fields* trailers_ = nullptr;
};

// A stream of messages. The end of one is never held back: the next may not come until it is answered.
enum class Messages : std::uint8_t { websocket, grpc, aws_events };
std::unique_ptr<http::Source> message_stage(Messages kind, http::Source& from, Watch& watch);

enum class Compression : std::uint8_t { gzip, deflate };
// Gives the compressed bytes unchanged, each once what it expands to is known to be clean. A secret ends the body
// with an error.
std::unique_ptr<http::Source> checking_stage(Compression kind, http::Source& from, Watch& watch);
// Gives the masked content in the same encoding, in other bytes.
std::unique_ptr<http::Source> recoding_stage(Compression kind, http::Source& from, Watch& watch);

}  // namespace sallyport::credentials
