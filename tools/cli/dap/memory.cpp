#include "tools/cli/dap/memory.h"

#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>

#include "support/words.h"

namespace warpstop::cli::dap {
namespace {

namespace base64 = boost::beast::detail::base64;

constexpr uint64_t kMostBytesRead = 1 << 20, kMostBytesWritten = 4096, kBytesReadAtOnce = 4096;

struct BytePointer {
  explicit BytePointer(const Json& arguments) {
    const std::string reference = arguments.at("memoryReference");
    const size_t colon = reference.find(':');
    if (colon != reference.npos) space = "@" + reference.substr(0, colon);
    address =
        parse_number(reference.substr(colon + 1), "An address", UINT64_MAX) + arguments.value("offset", int64_t{0});
  }
  std::string plus(uint64_t bytes) const { return fmt::format("({} unsigned char*){:#x}", space, address + bytes); }

  std::string space;
  uint64_t address = 0;
};

/// From an unreadable byte, how far it is to the next readable one, or else to `end`. Allocations are aligned, so only
/// the bytes nearby, where a small variable may lie, are all tried.
uint64_t unreadable_run(Debuggee& debuggee, const BytePointer& start, uint64_t from, uint64_t end) {
  constexpr uint64_t kAlignment = 256;
  const auto readable = [&](uint64_t at) { return debuggee.target().execute("x/1xb " + start.plus(at)).ok(); };
  for (uint64_t at = from + 1; at < end;) {
    if (readable(at)) {
      while (at - 1 > from && readable(at - 1)) --at;
      return at - from;
    }
    const uint64_t step = at - from < kAlignment ? 1 : kAlignment - (start.address + at) % kAlignment;
    at = std::max(at + 1, std::min(at + step, end - 1));
  }
  return end - from;
}

}  // namespace

std::string memory_reference(const Json& pointer) {
  const std::string space = pointer.at("space"), address = pointer.at("address");
  return space == "generic" || space == "global" ? address : space + ':' + address;
}

Json read_memory(Debuggee& debuggee, const Json& arguments) {
  const BytePointer start(arguments);
  const uint64_t count = std::min(arguments.at("count").get<uint64_t>(), kMostBytesRead);
  std::string bytes;
  // A read that runs past an allocation fails as a whole, so ever smaller ones find the end.
  for (uint64_t step = kBytesReadAtOnce; step > 0 && bytes.size() < count;) {
    step = std::min(step, count - bytes.size());
    const commands::Result result = debuggee.target().execute(fmt::format("x/{}xb {}", step, start.plus(bytes.size())));
    if (!result.ok()) {
      step /= 2;
      continue;
    }
    for (const Json& row : result.data->at("rows")) {
      for (const Json& value : row.at("values"))
        bytes += static_cast<char>(parse_number(value.get<std::string>(), "A byte"));
    }
  }
  std::string encoded(base64::encoded_size(bytes.size()), 0);
  base64::encode(encoded.data(), bytes.data(), bytes.size());
  return {{"address", fmt::format("{:#x}", start.address)},
          {"data", encoded},
          {"unreadableBytes", unreadable_run(debuggee, start, bytes.size(), count)}};
}

Json write_memory(Debuggee& debuggee, const Json& arguments) {
  const BytePointer start(arguments);
  const std::string encoded = arguments.at("data");
  std::vector<uint8_t> bytes(encoded.size());
  const auto [size, used] = base64::decode(bytes.data(), encoded.data(), encoded.size());
  if (encoded.find_first_not_of('=', used) != encoded.npos) throw Error("The data is not base64.");
  if (size > kMostBytesWritten) throw Error("At most {} bytes are written at once.", kMostBytesWritten);
  debuggee.ask(fmt::format("x/{}xb {}", size, start.plus(0)));  // so that a bad range changes nothing
  for (size_t index = 0; index < size; ++index)
    debuggee.ask(fmt::format("set variable *{} = {}", start.plus(index), bytes[index]));
  return {{"bytesWritten", size}};
}

}  // namespace warpstop::cli::dap
