// Redaction inside gzip and deflate. A body is expanded one step at a time, so its size costs no memory.
#define ZLIB_CONST
#include <zlib.h>

#include <deque>

#include "proxy/base/text.hpp"
#include "proxy/credentials/reply_stages.hpp"

namespace sallyport::credentials {
namespace {

constexpr std::size_t step_size = std::size_t{32} * 1024;
// Past the first bytes, a body that expands further than this is refused: it would hold up its worker.
constexpr std::uint64_t free_expansion = std::uint64_t{64} << 20, most_expansion = 200;
// Compressed bytes, and pieces, that wait behind what could start a secret.
constexpr std::size_t most_waiting_bytes = std::size_t{1} << 20, most_waiting_pieces = 16384;
constexpr int gzip_wrapper = 16;

Failure unreadable(std::string_view why) {
  return {Reason::upstream_failed, concat("the origin's compressed reply cannot be searched for the secret: ", why)};
}

void set_input(z_stream& stream, std::string_view bytes) {
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
}

void set_output(z_stream& stream, std::span<char> room) {
  stream.next_out = reinterpret_cast<Bytef*>(room.data());
  stream.avail_out = static_cast<uInt>(room.size());
}

class Inflater {
 public:
  explicit Inflater(Compression kind) : kind_(kind), out_(step_size, '\0') {}
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() {
    if (window_bits_ != 0) inflateEnd(&stream_);
    wipe(out_);
  }

  // `bytes` must last while `has_more`.
  void offer(std::string_view bytes) {
    set_input(stream_, bytes);
    offered_ += bytes.size();
  }
  bool has_more() const { return stream_.avail_in > 0 || filled_; }
  // Whether the bytes so far end where a compressed stream does.
  bool is_whole() const { return ended_ || offered_ == 0; }
  std::uint64_t offered() const { return offered_; }
  std::uint64_t expanded() const { return expanded_; }

  Outcome<std::string_view> step() {
    if (!has_more()) return std::string_view();
    if (window_bits_ == 0 && !begin()) return unreadable("there is no memory to expand it");
    if (ended_) inflateReset(&stream_);  // One gzip member may follow another.
    set_output(stream_, out_);
    const int status = inflate(&stream_, Z_SYNC_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) return unreadable("it is malformed");
    ended_ = status == Z_STREAM_END;
    filled_ = !ended_ && stream_.avail_out == 0;
    const std::size_t size = out_.size() - stream_.avail_out;
    expanded_ += size;
    if (expanded_ > free_expansion + offered_ * most_expansion) return unreadable("it expands too far");
    return std::string_view(out_).substr(0, size);
  }

 private:
  // Some servers send "deflate" without the zlib wrapper.
  bool begin() {
    const int deflate_bits = (*stream_.next_in & 0x8f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
    window_bits_ = kind_ == Compression::gzip ? MAX_WBITS + gzip_wrapper : deflate_bits;
    return inflateInit2(&stream_, window_bits_) == Z_OK;
  }

  Compression kind_;
  z_stream stream_{};
  std::string out_;
  int window_bits_ = 0;
  std::uint64_t offered_ = 0, expanded_ = 0;
  bool ended_ = false, filled_ = false;
};

class CheckingStage final : public http::Source {
 public:
  CheckingStage(Compression kind, http::Source& from, Watch& watch)
      : from_(from), watch_(watch), inflater_(kind), content_(watch.needles), wrapper_(watch.needles) {}

  Task<Outcome<http::Piece>> read() override {
    waiting_.erase(0, std::exchange(lent_, 0));
    const auto piece = co_await from_.read();
    if (!piece) co_return piece;
    inflater_.offer(piece->bytes);
    while (inflater_.has_more() && !content_.found()) {
      const auto expanded = inflater_.step();
      if (!expanded) co_return expanded.error();
      content_.feed(*expanded, false);
    }
    // A gzip header holds text of its own, such as a file name.
    wrapper_.feed(piece->bytes, false);
    if (content_.found() || wrapper_.found()) {
      watch_.found("compressed body");
      co_return Failure{Reason::upstream_failed, "the origin's compressed reply holds the secret"};
    }
    waiting_ += piece->bytes;
    ends_.push_back({inflater_.offered(), inflater_.expanded()});
    lent_ = piece->last ? waiting_.size() : take_cleared();
    if (waiting_.size() - lent_ > most_waiting_bytes || ends_.size() > most_waiting_pieces) {
      co_return unreadable("too much of it expands to nothing");
    }
    co_return watch_.finished(std::string_view(waiting_).substr(0, lent_), *piece);
  }
  bool ready() override { return from_.ready(); }

 private:
  struct End {
    std::uint64_t compressed, expanded;
  };

  // The size of the waiting pieces that expand to nothing that is held back.
  std::size_t take_cleared() {
    const End cleared{inflater_.offered() - wrapper_.held(), inflater_.expanded() - content_.held()};
    const std::uint64_t before = given_;
    for (; !ends_.empty() && ends_.front().expanded <= cleared.expanded; ends_.pop_front()) {
      given_ = std::max(given_, std::min(ends_.front().compressed, cleared.compressed));
    }
    return given_ - before;
  }

  http::Source& from_;
  Watch& watch_;
  Inflater inflater_;
  Redactor content_, wrapper_;
  std::string waiting_;
  std::deque<End> ends_;  // Of each waiting piece.
  std::uint64_t given_ = 0;
  std::size_t lent_ = 0;
};

// It writes stored blocks: the sandbox is near, and compressing again would cost more than all else here.
class RecodingStage final : public http::Source {
 public:
  RecodingStage(Compression kind, http::Source& from, Watch& watch)
      : from_(from), watch_(watch), inflater_(kind), redactor_(watch.needles) {
    constexpr int smallest_window = 9, smallest_memory = 1;
    const int bits = smallest_window + (kind == Compression::gzip ? gzip_wrapper : 0);
    if (deflateInit2(&stream_, Z_NO_COMPRESSION, Z_DEFLATED, bits, smallest_memory, Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  RecodingStage(const RecodingStage&) = delete;
  RecodingStage& operator=(const RecodingStage&) = delete;
  ~RecodingStage() override { deflateEnd(&stream_); }

  Task<Outcome<http::Piece>> read() override {
    if (!inflater_.has_more()) {
      std::string().swap(out_);
      const auto piece = co_await from_.read();
      if (!piece) co_return piece;
      piece_ = *piece;
      inflater_.offer(piece_.bytes);
    }
    const auto expanded = inflater_.step();
    if (!expanded) co_return expanded.error();
    const bool last = piece_.last && !inflater_.has_more();
    if (last && !inflater_.is_whole()) co_return unreadable("it is cut short");
    const std::string_view cleared = redactor_.feed(*expanded, last);
    if (redactor_.found()) watch_.found("compressed body");
    const std::string_view bytes = inflater_.offered() == 0 ? std::string_view() : encode(cleared, last);
    co_return last ? watch_.finished(bytes, piece_) : http::Piece{bytes};
  }
  bool ready() override { return inflater_.has_more() || from_.ready(); }

 private:
  std::string_view encode(std::string_view bytes, bool last) {
    if (bytes.empty() && !last) return {};
    set_input(stream_, bytes);
    std::size_t size = 0;
    do {
      out_.resize(size + deflateBound(&stream_, stream_.avail_in) + 64);
      set_output(stream_, std::span(out_).subspan(size));
      deflate(&stream_, last ? Z_FINISH : Z_SYNC_FLUSH);
      size = out_.size() - stream_.avail_out;
    } while (stream_.avail_out == 0);
    return std::string_view(out_).substr(0, size);
  }

  http::Source& from_;
  Watch& watch_;
  Inflater inflater_;
  Redactor redactor_;
  z_stream stream_{};
  http::Piece piece_;
  std::string out_;
};

}  // namespace

std::unique_ptr<http::Source> checking_stage(Compression kind, http::Source& from, Watch& watch) {
  return std::make_unique<CheckingStage>(kind, from, watch);
}

std::unique_ptr<http::Source> recoding_stage(Compression kind, http::Source& from, Watch& watch) {
  return std::make_unique<RecodingStage>(kind, from, watch);
}

}  // namespace sallyport::credentials
