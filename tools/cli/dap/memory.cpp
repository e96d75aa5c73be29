#include "tools/cli/dap/memory.h"

#include <boost/beast/core/detail/base64.hpp>

#include "support/words.h"

namespace warpstop::cli::dap {
namespace {

namespace base64 = boost::beast::detail::base64;

api::AccessMemory access_at(const api::Scope& scope, const Json& arguments) {
  const std::string reference = arguments.at("memoryReference");
  const size_t colon = reference.find(':');
  const auto space =
      colon == reference.npos ? api::Space::kGeneric : api::named<api::Space>(reference.substr(0, colon));
  if (!space) throw Error("{} is in no memory space.", reference);
  const uint64_t address = parse_number(reference.substr(colon + 1), "An address", UINT64_MAX);
  return {scope, *space, {address + arguments.value("offset", int64_t{0})}};
}

}  // namespace

std::string memory_reference(const api::Pointer& pointer) {
  const bool is_plain = pointer.space == api::Space::kGeneric || pointer.space == api::Space::kGlobal;
  return fmt::format("{}{:#x}", is_plain ? "" : name_of(pointer.space) + ':', pointer.address.value);
}

Json read_memory(Launch& launch, const api::Scope& scope, const Json& arguments) {
  api::AccessMemory request = access_at(scope, arguments);
  request.size = arguments.at("count");
  const auto [bytes, unreadable] = launch.ask(request);
  std::string encoded(base64::encoded_size(bytes.size()), 0);
  base64::encode(encoded.data(), bytes.data(), bytes.size());
  return {{"address", protocol::encode(request.address)}, {"data", encoded}, {"unreadableBytes", unreadable}};
}

Json write_memory(Launch& launch, const api::Scope& scope, const Json& arguments) {
  constexpr size_t kMostBytes = 4096;
  api::AccessMemory request = access_at(scope, arguments);
  const std::string encoded = arguments.at("data");
  request.bytes.resize(encoded.size());
  const auto [size, used] = base64::decode(request.bytes.data(), encoded.data(), encoded.size());
  if (encoded.find_first_not_of('=', used) != encoded.npos) throw Error("The data is not base64.");
  if (size > kMostBytes) throw Error("At most {} bytes are written at once.", kMostBytes);
  request.bytes.resize(size);
  launch.ask(request);
  return {{"bytesWritten", size}};
}

}  // namespace warpstop::cli::dap
