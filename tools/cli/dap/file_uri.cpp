#include "tools/cli/dap/file_uri.h"

#include <cctype>

#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::cli::dap {

std::string to_file_uri(std::string_view path) {
  std::string uri = "file://";
  for (const char letter : path) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain =
        (code < 0x80 && std::isalnum(code) != 0) || std::string_view("/-._~").find(letter) != std::string_view::npos;
    uri += plain ? std::string(1, letter) : fmt::format("%{:02X}", code);
  }
  return uri;
}

std::string from_file_uri(std::string_view uri) {
  if (!uri.starts_with("file:/")) throw Error("\"{}\" is not the URI of a file.", printable(uri));
  uri.remove_prefix(uri.starts_with("file://") ? std::min(uri.find('/', 7), uri.size()) : uri.find('/'));  // and a host
  std::string path;
  for (size_t at = 0; at < uri.size(); at += uri[at] == '%' ? 3 : 1) {
    const auto escaped = [&] { return parse_number(fmt::format("0x{}", uri.substr(at + 1, 2)), "A URI's escape"); };
    path += uri[at] == '%' ? static_cast<char>(escaped()) : uri[at];
  }
  return path;
}

}  // namespace warpstop::cli::dap
