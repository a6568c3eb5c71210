#include "proxy/http/http2_connection.hpp"

#include <nghttp2/nghttp2.h>

#include <array>
#include <cstdlib>
#include <new>

#include "proxy/base/wiping_memory.hpp"
#include "proxy/net/share.hpp"

namespace sallyport::http {
namespace {

constexpr std::int32_t connection_window = std::int32_t{1} << 30;  // Memory is bounded by the streams' windows.
constexpr std::size_t field_overhead = 32;                         // As RFC 9113 counts a field.
constexpr std::size_t frame_header = 9;
constexpr std::size_t pseudo_fields = 4;
constexpr std::size_t most_unread_blocks = 16;
constexpr std::size_t most_queued_frames = 2000;
constexpr std::size_t most_abandoned_bytes = std::size_t{256} * 1024;
constexpr std::size_t small_piece = 512;  // Of input, while other sessions wait: it can hold dozens of requests.
constexpr std::size_t most_stream_errors = 1000;  // Resets that a peer makes us send; nghttp2 counts only its own.

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// How many of `bytes` come before a frame's header that is not whole. `left` counts down to the next frame.
// nghttp2 counts a CONTINUATION against its limit once for each piece in which that frame's header reaches it.
std::size_t before_split_header(std::string_view bytes, std::size_t& left) {
  std::size_t at = 0;
  while (bytes.size() - at >= left + frame_header) {
    at += left;
    const auto byte = [&](std::size_t offset) { return std::size_t{static_cast<std::uint8_t>(bytes[at + offset])}; };
    left = frame_header + (byte(0) << 16 | byte(1) << 8 | byte(2));
  }
  const std::size_t taken = std::min(left, bytes.size() - at);
  left -= taken;
  return at + taken;
}

bool ends_stream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

// nghttp2 calls these from inside its own functions, so they only record and notify.
struct Http2Callbacks {
  static Http2Connection& owner(void* user) { return *static_cast<Http2Connection*>(user); }
  static Http2Stream* find(nghttp2_session* session, std::int32_t id) {
    return static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(session, id));
  }

  static int on_block_begin(nghttp2_session* session, const nghttp2_frame* frame, void* user) {
    Http2Connection& connection = owner(user);
    if (connection.side_ == Side::client && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      connection.opening_ = std::make_unique<Http2Stream>(connection);
      connection.opening_->id_ = frame->hd.stream_id;
      connection.opening_since_ = net::resumed_at();
      nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, connection.opening_.get());
    }
    Http2Stream* stream = find(session, frame->hd.stream_id);
    if (stream == nullptr) return 0;
    if (stream->blocks_.size() == most_unread_blocks) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->partial_ = Http2Stream::Block{};
    return 0;
  }

  // nghttp2 does not enforce the list size that it announces.
  static int on_field(nghttp2_session* session, const nghttp2_frame* frame, const std::uint8_t* name,
                      std::size_t name_size, const std::uint8_t* value, std::size_t value_size, std::uint8_t,
                      void* user) {
    Http2Stream* stream = find(session, frame->hd.stream_id);
    if (stream == nullptr || !stream->partial_) return 0;
    const net::Limits& limits = owner(user).limits_;
    Http2Stream::Block& block = *stream->partial_;
    const std::size_t most = stream->side_ == Side::client ? limits.request_fields : limits.response_fields;
    block.size += name_size + value_size + field_overhead;
    // A browser sends each cookie as a field of its own.
    if (text_of(name, name_size) != "cookie") ++block.count;
    block.too_large = block.size > limits.head_size || block.count > most + pseudo_fields;
    if (block.too_large) return 0;
    block.fields.add(block.fields.keep(text_of(name, name_size)), block.fields.keep(text_of(value, value_size)));
    return 0;
  }

  static int on_frame(nghttp2_session* session, const nghttp2_frame* frame, void* user) {
    if (frame->hd.type == NGHTTP2_SETTINGS) {
      owner(user).settled_ = true;
      owner(user).has_settled_.notify();
    }
    Http2Stream* stream = find(session, frame->hd.stream_id);
    if (stream == nullptr) return 0;
    stream->peer_ended_ = stream->peer_ended_ || ends_stream(*frame);
    if (frame->hd.type == NGHTTP2_HEADERS && stream->partial_) {
      stream->partial_->ends_stream = stream->peer_ended_;
      stream->blocks_.push_back(std::move(*stream->partial_));
      stream->partial_.reset();
      if (stream == owner(user).opening_.get()) owner(user).opened_.push_back(std::move(owner(user).opening_));
    }
    stream->changed_.notify();
    return 0;
  }

  static int on_data(nghttp2_session* session, std::uint8_t, std::int32_t id, const std::uint8_t* bytes,
                     std::size_t size, void*) {
    // The connection's credit goes back at once, so that a stalled stream cannot hold up its neighbours.
    nghttp2_session_consume_connection(session, size);
    Http2Stream* stream = find(session, id);
    if (stream == nullptr) {
      nghttp2_session_consume_stream(session, id, size);
      return 0;
    }
    stream->arrived_.append(text_of(bytes, size));
    stream->changed_.notify();
    return 0;
  }

  static int on_sent(nghttp2_session* session, const nghttp2_frame* frame, void*) {
    const bool ends = ends_stream(*frame), is_head = frame->hd.type == NGHTTP2_HEADERS;
    Http2Stream* stream = ends || is_head ? find(session, frame->hd.stream_id) : nullptr;
    if (stream == nullptr) return 0;
    if (is_head) stream->unsent_head_bytes_ = 0;
    stream->we_ended_ = stream->we_ended_ || ends;
    if (ends || stream->awaits_interim_) stream->changed_.notify();
    return 0;
  }

  // A head that is too large for nghttp2 to send would otherwise leave its stream waiting.
  static int on_not_sent(nghttp2_session* session, const nghttp2_frame* frame, int error, void*) {
    if (frame->hd.type == NGHTTP2_HEADERS && error == NGHTTP2_ERR_FRAME_SIZE_ERROR) {
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
    }
    return 0;
  }

  static int on_invalid(nghttp2_session*, const nghttp2_frame*, int, void* user) {
    return ++owner(user).stream_errors_ > most_stream_errors ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
  }

  static int on_close(nghttp2_session* session, std::int32_t id, std::uint32_t error, void* user) {
    if (error == NGHTTP2_HTTP_1_1_REQUIRED) owner(user).wants_http1_ = true;
    Http2Stream* stream = find(session, id);
    if (stream == nullptr) return 0;
    owner(user).abandon_heads(*stream);
    stream->closed_ = true;
    stream->error_ = error;
    stream->has_closed_.notify();
    stream->changed_.notify();
    if (stream == owner(user).opening_.get()) owner(user).opening_.reset();
    return 0;
  }

  // nghttp2 copies each field, and encodes it in a buffer of its own.
  static nghttp2_mem memory(Http2Connection& connection) {
    return {&connection, [](std::size_t size, void*) { return std::malloc(size); },
            [](void* block, void* user) { owner(user).carries_secrets_ ? wiping_free(block) : std::free(block); },
            [](std::size_t count, std::size_t size, void*) { return std::calloc(count, size); },
            [](void* block, std::size_t size, void* user) {
              return owner(user).carries_secrets_ ? wiping_realloc(block, size) : std::realloc(block, size);
            }};
  }

  static const nghttp2_session_callbacks* table() {
    static const nghttp2_session_callbacks* const callbacks = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc();
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, on_block_begin);
      nghttp2_session_callbacks_set_on_header_callback(made, on_field);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, on_frame);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, on_data);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, on_sent);
      nghttp2_session_callbacks_set_on_frame_not_send_callback(made, on_not_sent);
      nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(made, on_invalid);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, on_close);
      return made;
    }();
    return callbacks;
  }
};

Http2Connection::Http2Connection(net::Stream& stream, Side side, const net::Limits& limits,
                                 std::shared_ptr<WindowBudget> budget, Accept accept)
    : stream_(stream),
      side_(side),
      limits_(limits),
      budget_(std::move(budget)),
      accept_(std::move(accept)),
      idle_since_(net::Clock::now()) {
  nghttp2_option* options = nullptr;
  if (nghttp2_option_new(&options) != 0) throw std::bad_alloc();
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, limits.head_size * 2);
  nghttp2_option_set_peer_max_concurrent_streams(options, static_cast<std::uint32_t>(limits.http2_streams));
  const auto make = side == Side::client ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
  nghttp2_mem memory = Http2Callbacks::memory(*this);
  const int status = make(&session_, Http2Callbacks::table(), this, options, &memory);
  nghttp2_option_del(options);
  if (status != 0) throw std::bad_alloc();

  const nghttp2_settings_entry most_streams{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                            static_cast<std::uint32_t>(limits.http2_streams)};
  const nghttp2_settings_entry no_push{NGHTTP2_SETTINGS_ENABLE_PUSH, 0};
  const std::array<nghttp2_settings_entry, 2> settings{
      {side == Side::client ? most_streams : no_push, {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, first_window}}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, connection_window);
}

void Http2Connection::carry_secrets() {
  carries_secrets_ = true;
  stream_.carry_secrets();
}

// nghttp2 keeps a cancelled head until its turn comes, and with a peer that does not read, that is never.
void Http2Connection::abandon_heads(Http2Stream& stream) {
  abandoned_bytes_ += std::exchange(stream.unsent_head_bytes_, 0);
  if (flushing_ && abandoned_bytes_ > most_abandoned_bytes) give_up();
}

void Http2Connection::give_up() {
  given_up_ = true;
  may_end_.notify();
}

Http2Connection::~Http2Connection() {
  end();
  nghttp2_session_del(session_);
}

void Http2Connection::end() {
  over_ = true;
  has_settled_.notify();
  for (Http2Stream& stream : streams_) {
    if (stream.id_ > 0 && !stream.closed_) nghttp2_session_set_stream_user_data(session_, stream.id_, nullptr);
    stream.connection_ = nullptr;
    stream.closed_ = true;
    stream.has_closed_.notify();
    stream.changed_.notify();
  }
  streams_.clear();
}

Task<> Http2Connection::settled() {
  if (!settled_ && !over_) co_await has_settled_.wait(net::Clock::now() + limits_.handshake_timeout);
  co_return Done{};
}

bool Http2Connection::has_room() const {
  const std::size_t offered = nghttp2_session_get_remote_settings(session_, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  return settled_ && !over_ && !given_up_ && !wants_http1_ && nghttp2_session_check_request_allowed(session_) != 0 &&
         stream_count_ < std::min(offered, limits_.http2_streams);
}

Task<> Http2Connection::receive() {
  net::Buffer& input = stream_.input();
  std::size_t left_of_frame = side_ == Side::client ? NGHTTP2_CLIENT_MAGIC_LEN : 0;
  for (;;) {
    while (!input.empty()) {
      const std::string_view offered = input.view().substr(0, net::is_contended() ? small_piece : input.size());
      const std::size_t size = before_split_header(offered, left_of_frame);
      if (size == 0) break;
      const ssize_t used = nghttp2_session_mem_recv(session_, reinterpret_cast<std::uint8_t*>(input.data()), size);
      input.consume(size);
      if (used < 0 || nghttp2_session_get_outbound_queue_size(session_) > most_queued_frames) co_return Done{};
      if (!input.empty()) co_await net::give_way();
    }
    input.rest();
    std::vector<std::unique_ptr<Http2Stream>> batch = std::exchange(opened_, {});
    for (auto& opened : batch) {
      // One that was reset in the same batch costs no exchange.
      if (!opened->closed_) accept_(std::move(opened));
      if (net::is_contended()) co_await net::give_way();
    }
    batch.clear();
    has_output_.notify();
    const net::Io io = co_await stream_.fill();
    if (io != net::Io::ok) co_return Done{};
  }
}

// Moves one frame to the stream's queue. False if there is none, or no room.
bool Http2Connection::produce() {
  if (given_up_ || stream_.unsent() >= (net::is_contended() ? net::small_batch_size : net::batch_size)) return false;
  const std::uint8_t* bytes = nullptr;
  const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
  if (size < 0) give_up();
  if (size == 0) abandoned_bytes_ = 0;
  if (size > 0) stream_.write(text_of(bytes, size));
  return size > 0;
}

// A writer that frames its own piece need not wait, and ends while its memory is still in the processor's cache.
void Http2Connection::send_at_once() {
  while (produce()) {
  }
  has_output_.notify();
}

Task<> Http2Connection::send() {
  while (nghttp2_session_want_read(session_) != 0 || nghttp2_session_want_write(session_) != 0 ||
         stream_.unsent() > 0) {
    while (produce()) {
      if (net::is_contended()) co_await net::give_way();
    }
    if (stream_.unsent() == 0) {
      // After GOAWAY, the last stream may have closed just now.
      if (nghttp2_session_want_read(session_) != 0 || nghttp2_session_want_write(session_) != 0)
        co_await has_output_.wait();
      continue;
    }
    flushing_ = true;
    const bool sent = co_await stream_.flush();
    flushing_ = false;
    if (!sent) break;
  }
  co_return Done{};
}

net::Instant Http2Connection::deadline() const {
  if (opening_) return opening_since_ + limits_.head_timeout;
  if (stream_count_ > 0) return net::never;
  return idle_since_ + (side_ == Side::client ? limits_.idle_client_timeout : limits_.idle_origin_timeout);
}

Task<> Http2Connection::run(const std::atomic<bool>* winding_down) {
  constexpr std::chrono::milliseconds look_at_deadline{500};
  Task<> sending = send();
  Task<> receiving = receive();
  sending.start(may_end_);
  receiving.start(may_end_);
  while (!sending.done() && !receiving.done() && !given_up_ && net::Clock::now() < deadline()) {
    if (winding_down != nullptr && *winding_down) {
      winding_down = nullptr;
      nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(session_),
                            NGHTTP2_NO_ERROR, nullptr, 0);
      has_output_.notify();
    }
    co_await may_end_.wait(net::Clock::now() + look_at_deadline);
  }
  receiving = Task<>();
  sending = Task<>();
  end();
  // GOAWAY tells a client which of its requests were never seen, and so are safe to send again.
  nghttp2_session_terminate_session(session_, NGHTTP2_NO_ERROR);
  const std::uint8_t* bytes = nullptr;
  for (ssize_t size = 0; (size = nghttp2_session_mem_send(session_, &bytes)) > 0;) stream_.write(text_of(bytes, size));
  co_await stream_.linger();
  co_return Done{};
}

}  // namespace sallyport::http
