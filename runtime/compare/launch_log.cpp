#include "runtime/compare/launch_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "runtime/snapshot/records.h"
#include "support/sizes.h"

namespace warpstop {

namespace snapshot {
WARPSTOP_RECORD(compare::Blob, offset, size, hash);
WARPSTOP_RECORD(compare::LoggedBuffer, name, element, before, after);
WARPSTOP_RECORD(compare::LoggedLaunch, kernel, shape, scalars, buffers, fault, failure);
}  // namespace snapshot

namespace compare {
namespace {

/// The buffers of a launch, and the allocations that pointers in those lead to.
class Reach {
 public:
  Reach(const device::Launch& launch, const symbols::Symbols& symbols)
      : memory_(*launch.device),
        allocations_(launch.device->allocations()),
        buffers_(buffers_of(launch, symbols, allocations_)) {
    for (const Buffer& variable : buffers_) {
      if (allocation_at(allocations_, variable.range.start) != nullptr) continue;
      allocations_.insert(std::ranges::upper_bound(allocations_, variable.range), variable.range);
    }
  }

  /// It grows as contents() finds pointers.
  const std::vector<Buffer>& buffers() const { return buffers_; }
  /// The byte that a value points to or, if it is the end of an array, the one before. None if it is no pointer.
  std::optional<device::Address> pointee(device::Address value) const {
    if (allocations_.empty() || value < allocations_.front().start) return std::nullopt;
    for (const device::Address address : {value, value - 1}) {
      if (allocation_at(allocations_, address) != nullptr) return address;
    }
    return std::nullopt;
  }

  /// Each pointer becomes the number of its buffer and its offset there.
  Bytes contents(size_t index) {
    constexpr unsigned kOffsetBits = 40;
    Bytes bytes = contents_of(memory_, buffers_[index].range);
    const uint64_t start = buffers_[index].range.start;
    for (uint64_t at = round_up(start, 8) - start; at + 8 <= bytes.size(); at += 8) {
      device::Address value = 0;
      std::memcpy(&value, &bytes[at], 8);
      const std::optional<device::Address> address = pointee(value);
      if (!address) continue;
      const size_t target = buffer_at(*address, index, at);
      value = (target + 1) << kOffsetBits | (value - buffers_[target].range.start);
      std::memcpy(&bytes[at], &value, 8);
    }
    return bytes;
  }

 private:
  size_t buffer_at(device::Address pointer, size_t holder, uint64_t offset) {
    const auto known = std::ranges::find_if(buffers_, [&](const Buffer& each) { return each.range.contains(pointer); });
    if (known != buffers_.end()) return known - buffers_.begin();
    buffers_.push_back({fmt::format("*({}+{})", buffers_[holder].name, offset), *allocation_at(allocations_, pointer)});
    return buffers_.size() - 1;
  }

  device::Memory& memory_;
  std::vector<device::Range> allocations_;  ///< and the variables, in address order
  std::vector<Buffer> buffers_;
};

std::vector<Bytes> scalars_of(const device::Launch& launch, const Reach& reach) {
  std::vector<Bytes> scalars;
  for (const auto [offset, size] : launch.module->cubin()->kernel(launch.kernel).parameters) {
    const ByteView value = ByteReader(launch.parameters, "parameters").seek(offset).take(size);
    const bool plain = size < 8 || (size == 8 && !reach.pointee(ByteReader(value, "").read<device::Address>()));
    scalars.push_back(plain ? Bytes(value.begin(), value.end()) : Bytes());
  }
  return scalars;
}

void check_log_call(bool succeeded) {
  if (!succeeded) throw Error("the log of launches failed: {}", std::strerror(errno));
}

}  // namespace

LaunchLog::LaunchLog(const std::filesystem::path& path) : file_(open(path.c_str(), O_RDWR | O_APPEND | O_CLOEXEC)) {
  if (file_ < 0) throw Error("cannot open {}: {}", path.string(), std::strerror(errno));
}

LaunchLog::~LaunchLog() { close(file_); }

/// Gives where the payload is. An entry is whole or absent.
uint64_t LaunchLog::add(Entry kind, ByteView payload) {
  check_log_call(flock(file_, LOCK_EX) == 0);
  const auto unlock = [](const int* file) { flock(*file, LOCK_UN); };
  const std::unique_ptr<int, decltype(unlock)> locked(&file_, unlock);
  const off_t start = lseek(file_, 0, SEEK_END);
  if (kind == Entry::kBlob && start + payload.size() > kMostBytes) {
    throw Error("the log of launches has reached its limit of {}", size_text(kMostBytes));
  }
  const std::array header{static_cast<uint64_t>(kind), payload.size()};
  for (ByteView rest : {bytes_of(header), payload}) {
    while (!rest.empty()) {
      const ssize_t written = write(file_, rest.data(), rest.size());
      if (written < 0) check_log_call(ftruncate(file_, start) == 0);  // which keeps errno, and frees the disk
      check_log_call(written >= 0);
      rest = rest.subspan(written);
    }
  }
  return start + sizeof header;
}

Blob LaunchLog::add_once(ByteView contents) {
  const uint64_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(contents.data()), contents.size()});
  const std::pair key(hash, contents.size());
  if (!known_.contains(key)) known_[key] = {add(Entry::kBlob, contents), contents.size(), hash};
  return known_[key];
}

bool LaunchLog::run(const device::Launch& launch, const symbols::Symbols& symbols) {
  if (failed_) return false;
  LoggedLaunch logged{launch.kernel, launch.shape};
  bool ran = false;
  try {
    launch.device->wait_for_program();  // so that other streams' writes are not taken for this launch's
    Reach reach(launch, symbols);
    logged.scalars = scalars_of(launch, reach);
    for (size_t index = 0; index < reach.buffers().size(); ++index) {
      const Blob before = add_once(reach.contents(index));
      logged.buffers.push_back({reach.buffers()[index].name, reach.buffers()[index].element.name(), before, before});
    }
    ran = true;
    device::run_untouched(launch);
    for (size_t index = 0; index < logged.buffers.size(); ++index) {
      logged.buffers[index].after = add_once(reach.contents(index));
    }
  } catch (const device::Fault& fault) {
    logged.fault = fault.what();
  } catch (const std::exception& failure) {
    logged = {.kernel = launch.kernel, .failure = failure.what()};
    failed_ = true;
  }
  add(Entry::kLaunch, snapshot::Encoder::encode(logged));
  return ran;
}

Bytes LaunchLog::read(const Blob& blob) const {
  Bytes contents(blob.size);
  for (uint64_t done = 0; done < blob.size;) {
    const ssize_t count = pread(file_, &contents[done], blob.size - done, static_cast<off_t>(blob.offset + done));
    check_log_call(count > 0);
    done += count;
  }
  return contents;
}

std::vector<LoggedLaunch> LaunchLog::launches() const {
  std::vector<LoggedLaunch> all;
  const auto end = static_cast<uint64_t>(lseek(file_, 0, SEEK_END));
  std::array<uint64_t, 2> header{};
  for (uint64_t at = 0; at + sizeof header <= end; at += sizeof header + header[1]) {
    header = ByteReader(read({at, sizeof header}), "log").read<decltype(header)>();
    if (header[1] > end - at - sizeof header) break;  // its process was killed
    if (static_cast<Entry>(header[0]) != Entry::kLaunch) continue;
    all.push_back(snapshot::Decoder::decode<LoggedLaunch>(read({at + sizeof header, header[1]})));
  }
  return all;
}

}  // namespace compare
}  // namespace warpstop
