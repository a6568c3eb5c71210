#include "proxy/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "proxy/base/text.hpp"

namespace sallyport::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("sallyport", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return instance;
}

void write(spdlog::level::level_enum level, std::string_view message) {
  const std::string safe = printable(message);
  logger().log(level, spdlog::string_view_t(safe));
}

}  // namespace

void info(std::string_view message) {
  write(spdlog::level::info, message);
}

void warn(std::string_view message) {
  write(spdlog::level::warn, message);
}

void error(std::string_view message) {
  write(spdlog::level::err, message);
}

void use_terse_style() {
  logger().set_pattern("sallyport: %l: %v");
  logger().set_level(spdlog::level::warn);
}

}  // namespace sallyport::log
