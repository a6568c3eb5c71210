#include "proxy/sandbox/channel.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace sallyport::sandbox {
namespace {

constexpr std::uint32_t max_message_bytes = 32U << 20;

// Both ends are this program on one machine, so integers go as they lie in memory.
struct Header {
  std::uint32_t topic, bytes;
  std::int32_t number;
};

struct alignas(cmsghdr) ControlSpace {
  std::array<char, CMSG_SPACE(sizeof(int) * Channel::max_descriptors)> bytes{};
};

Error closed() {
  return Error{"the sandbox ended unexpectedly"};
}

std::vector<UniqueFd> descriptors_in(msghdr& packet) {
  std::vector<UniqueFd> found;
  const cmsghdr* control = CMSG_FIRSTHDR(&packet);
  if (control == nullptr || control->cmsg_type != SCM_RIGHTS) return found;
  for (std::size_t at = 0; CMSG_LEN(at) < control->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control) + at, sizeof fd);
    found.emplace_back(fd);
  }
  return found;
}

}  // namespace

Status Channel::send(Topic topic, int number, const std::vector<std::string>& words,
                     const std::vector<int>& descriptors) const {
  std::string bytes(sizeof(Header), '\0');
  for (const std::string& word : words) {
    const auto size = static_cast<std::uint32_t>(word.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(word);
  }
  if (bytes.size() > max_message_bytes || descriptors.size() > max_descriptors) {
    return Error{"too much to pass to the sandbox"};
  }
  const Header header{static_cast<std::uint32_t>(topic), static_cast<std::uint32_t>(bytes.size() - sizeof(Header)),
                      number};
  std::memcpy(bytes.data(), &header, sizeof header);

  iovec rest{bytes.data(), bytes.size()};
  ControlSpace space;
  msghdr packet{.msg_iov = &rest, .msg_iovlen = 1};
  if (!descriptors.empty()) {
    const std::size_t size = descriptors.size() * sizeof(int);
    packet.msg_control = space.bytes.data();
    packet.msg_controllen = CMSG_SPACE(size);
    cmsghdr* control = CMSG_FIRSTHDR(&packet);
    *control = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(control), descriptors.data(), size);
  }
  while (rest.iov_len > 0) {
    const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd(), &packet, MSG_NOSIGNAL));
    if (sent < 0) return system_error("cannot talk to the sandbox");
    rest = {static_cast<char*>(rest.iov_base) + sent, rest.iov_len - sent};
    packet.msg_control = nullptr;
    packet.msg_controllen = 0;
  }
  return Done{};
}

Result<Message> Channel::receive() const {
  Header header{};
  iovec into{&header, sizeof header};
  ControlSpace space;
  msghdr packet{.msg_iov = &into, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
  if (TEMP_FAILURE_RETRY(recvmsg(fd(), &packet, MSG_WAITALL | MSG_CMSG_CLOEXEC)) != sizeof header) return closed();
  Message message{static_cast<Topic>(header.topic), header.number, {}, descriptors_in(packet)};
  if (header.bytes > max_message_bytes || (packet.msg_flags & MSG_CTRUNC) != 0) return closed();

  std::string bytes(header.bytes, '\0');
  for (std::size_t have = 0; have < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd(), &bytes[have], bytes.size() - have));
    if (count <= 0) return closed();
    have += count;
  }
  for (std::string_view rest = bytes; !rest.empty();) {
    std::uint32_t size = 0;
    if (rest.size() < sizeof size) return closed();
    std::memcpy(&size, rest.data(), sizeof size);
    rest.remove_prefix(sizeof size);
    if (rest.size() < size) return closed();
    message.words.emplace_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  return message;
}

std::vector<char*> exec_array(std::vector<std::string>& words) {
  std::vector<char*> array;
  array.reserve(words.size() + 1);
  for (std::string& word : words) array.push_back(word.data());
  array.push_back(nullptr);
  return array;
}

}  // namespace sallyport::sandbox
