// Reads the JSON-RPC messages that a Model Context Protocol client posts.
#pragma once

#include "policy/body/content.hpp"

namespace sallyport::policy::body {

// Its views lie in the document.
struct McpMessage {
  std::string method;          // Empty in the client's response to a request from the server.
  std::string name;            // The tool or prompt, or the resource's URI; tools/call always has one.
  std::string_view arguments;  // A JSON object, for `find_json`; empty if there is none.
  std::string_view id;         // As JSON; empty in a notification.
};

struct McpPost {
  std::vector<McpMessage> messages;  // Never none.
  bool batch = false;
};

// `document` comes from `json_document`. It is unreadable if Mcp-Method, Mcp-Name or Mcp-Param-* disagree with it.
Result<McpPost> read_mcp(Fields fields, std::string_view document);

}  // namespace sallyport::policy::body
