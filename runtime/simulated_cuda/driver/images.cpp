#include "runtime/simulated_cuda/driver/images.h"

#include <fatbinary_section.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "runtime/simulated_cuda/failure.h"
#include "runtime/simulator/program.h"
#include "support/child_process.h"
#include "support/error.h"
#include "support/text.h"
#include "support/toolkit.h"

namespace warpstop::simulated_cuda {
namespace {

constexpr uint32_t kElfMagic = 0x464c457f;
/// sm_90 comes first, since only its simulation has been compared with hardware.
constexpr unsigned kPreferredArchitectures[] = {90, 120, 121, 100, 103, 80, 86, 89, 75};

// The format of fat binaries is not documented. These fields are as nvcc 12 and 13 write them.
struct FatBinaryHeader {
  static constexpr uint32_t kMagic = 0xba55ed50;

  uint32_t magic;
  uint16_t version, size;
  uint64_t members_size;
};

struct MemberHeader {
  uint16_t kind, version;
  uint32_t size;
  uint64_t padded_size;
  uint32_t compressed_size, options_offset;
  uint16_t minor, major;
  uint32_t sm, name_offset, name_size;
  uint64_t flags, reserved, plain_size;
};

constexpr uint16_t kPtxKind = 1, kCubinKind = 2;
constexpr uint64_t kLz4Flag = 0x2000, kZstdFlag = 0x8000, kExactArchitectureFlag = 0x100000;

/// A cubin or PTX in a fat binary, which must outlive it.
struct FatBinaryMember {
  bool is_ptx = false;
  unsigned sm = 0;
  bool needs_exact_sm = false;  ///< as sm_90a does
  uint64_t flags = 0, plain_size = 0;
  ByteView stored;

  /// Throws an Error if it cannot be decompressed, or is larger than 2 GiB.
  Bytes contents() const;
};

Bytes FatBinaryMember::contents() const {
  if ((flags & (kLz4Flag | kZstdFlag)) == 0) return {stored.begin(), stored.end()};
  if (plain_size > INT32_MAX || stored.size() > INT32_MAX) throw Error("a member of a fat binary is over 2 GiB");
  Bytes plain(plain_size);
  const size_t size = (flags & kZstdFlag) != 0
                          ? ZSTD_decompress(plain.data(), plain.size(), stored.data(), stored.size())
                          : LZ4_decompress_safe(reinterpret_cast<const char*>(stored.data()),
                                                reinterpret_cast<char*>(plain.data()), stored.size(), plain.size());
  if (size != plain.size()) throw Error("malformed fat binary: a member cannot be decompressed");
  return plain;
}

/// Leaves out other kinds of member. Throws an Error if the fat binary is malformed.
std::vector<FatBinaryMember> read_fat_binary(ByteView image) {
  ByteReader whole(image, "fat binary");
  const auto header = whole.read<FatBinaryHeader>();
  ByteReader reader(whole.seek(header.size).take(header.members_size), "fat binary");
  std::vector<FatBinaryMember> members;
  while (!reader.at_end()) {
    const size_t start = reader.position();
    const auto member = reader.read<MemberHeader>();
    if (member.size < sizeof member) throw Error("malformed fat binary: a member's header is too short");
    ByteView stored = reader.seek(start + member.size).take(member.padded_size);
    if (member.compressed_size != 0) stored = ByteReader(stored, "fat binary").take(member.compressed_size);
    if (member.kind != kPtxKind && member.kind != kCubinKind) continue;
    members.push_back({member.kind == kPtxKind, member.sm, (member.flags & kExactArchitectureFlag) != 0, member.flags,
                       member.plain_size, stored});
  }
  return members;
}

template <typename T>
T unaligned(const void* start, size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(start) + offset, sizeof value);
  return value;
}

uint32_t magic_of(ByteView image) { return image.size() < 4 ? 0 : unaligned<uint32_t>(image.data()); }

uint64_t elf_size(const void* start) {
  const auto header = unaligned<Elf64_Ehdr>(start);
  // With too many sections for the header's field, the first section has the count.
  const uint64_t count = header.e_shnum != 0 ? header.e_shnum : unaligned<Elf64_Shdr>(start, header.e_shoff).sh_size;
  uint64_t size = std::max(header.e_shoff + count * sizeof(Elf64_Shdr),
                           header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize);
  for (uint64_t index = 1; index < count; ++index) {
    const auto section = unaligned<Elf64_Shdr>(start, header.e_shoff + index * sizeof(Elf64_Shdr));
    if (section.sh_type == SHT_PROGBITS) size = std::max(size, section.sh_offset + section.sh_size);
  }
  return size;
}

bool suits(const FatBinaryMember& member, unsigned sm) {
  if (member.needs_exact_sm) return member.sm == sm;
  return member.is_ptx ? member.sm <= sm : simulator::runs_on(member.sm, sm);
}

/// As the real driver chooses: a cubin before PTX, and the newest. Null if none suits.
const FatBinaryMember* best_member(const std::vector<FatBinaryMember>& members, unsigned sm) {
  const auto rank = [sm](const FatBinaryMember& each) {
    return std::tuple(suits(each, sm), !each.is_ptx, each.sm, each.needs_exact_sm);
  };
  const auto best = std::ranges::max_element(members, {}, rank);
  return best != members.end() && suits(*best, sm) ? &*best : nullptr;
}

[[noreturn]] void refuse_architecture(unsigned code_sm, unsigned sm) {
  refuse(
      fmt::format("a module has code for sm_{0}, and the device is sm_{1}. Build it for sm_{1}, or choose the device "
                  "with WARPSTOP_SIM_ARCH={0}.",
                  code_sm, sm),
      CUDA_ERROR_NO_BINARY_FOR_GPU);
}

Bytes compile(ByteView ptx, unsigned sm, CompileOptions options) {
  const std::string_view text(reinterpret_cast<const char*>(ptx.data()),
                              strnlen(reinterpret_cast<const char*>(ptx.data()), ptx.size()));
  if (text.find(".target") == text.npos) refuse("a module is no cubin, fat binary or PTX.", CUDA_ERROR_INVALID_IMAGE);
  const std::filesystem::path ptxas = find_tool("ptxas");
  if (ptxas.empty()) refuse("PTX needs the toolkit's ptxas, which was not found.", CUDA_ERROR_JIT_COMPILER_NOT_FOUND);

  const std::string_view rest = text.substr(text.find(".target")), target = rest.substr(0, rest.find('\n'));
  const bool exact = target.find(fmt::format("sm_{}a", sm)) != target.npos;
  ChildProgram compiler{
      {ptxas, fmt::format("-arch=sm_{}{}", sm, exact ? "a" : ""), "-w", "/dev/stdin", "-o", "/dev/stdout"}};
  if (options.debug || target.find("debug") != target.npos) {
    compiler.command.insert(compiler.command.end(), {"-g", "--dont-merge-basicblocks", "--return-at-end"});
  } else if (options.lines) {
    compiler.command.emplace_back("-lineinfo");
  }
  compiler.input = ptx.first(text.size());
  const std::string output = run_child(std::move(compiler)).text;
  const ByteView made = std::as_bytes(std::span(output));
  if (magic_of(made) != kElfMagic) refuse(printable(output.substr(0, output.find('\n'))), CUDA_ERROR_INVALID_PTX);
  return {made.begin(), made.end()};
}

Bytes cubin_bytes(ByteView image, unsigned sm, CompileOptions options) {
  if (magic_of(image) == kElfMagic) return {image.begin(), image.end()};
  if (magic_of(image) != FatBinaryHeader::kMagic) return compile(image, sm, options);
  const std::vector<FatBinaryMember> members = read_fat_binary(image);
  if (members.empty()) refuse("a fat binary holds no cubin and no PTX.", CUDA_ERROR_NO_BINARY_FOR_GPU);
  const FatBinaryMember* best = best_member(members, sm);
  if (best == nullptr) refuse_architecture(members.front().sm, sm);
  // PTX has lines only if nvcc was asked for them.
  return best->is_ptx ? compile(best->contents(), sm, {.lines = true}) : best->contents();
}

/// For each preferred architecture: how many of the program's fat binaries have any code for it, and how many a cubin.
struct ProgramCode {
  std::mutex mutex;
  std::map<unsigned, std::pair<unsigned, unsigned>> counts;

  static ProgramCode& get() {
    static ProgramCode& code = *new ProgramCode;
    return code;
  }
};

}  // namespace

ByteView image_at(const void* start) {
  require(start != nullptr);
  const auto* bytes = static_cast<const std::byte*>(start);
  if (strnlen(static_cast<const char*>(start), 4) == 4) {
    const auto magic = unaligned<uint32_t>(start);
    if (magic == FATBINC_MAGIC) return image_at(unaligned<__fatBinC_Wrapper_t>(start).data);
    if (magic == kElfMagic) return {bytes, elf_size(start)};
    if (magic == FatBinaryHeader::kMagic) {
      const auto header = unaligned<FatBinaryHeader>(start);
      return {bytes, header.size + header.members_size};
    }
  }
  return {bytes, std::strlen(static_cast<const char*>(start))};
}

std::shared_ptr<const cubin::Cubin> cubin_for(ByteView image, unsigned sm, CompileOptions options) {
  try {
    std::shared_ptr<const cubin::Cubin> cubin = cubin::Cubin::parse(cubin_bytes(image, sm, options));
    if (!simulator::runs_on(cubin->sm(), sm)) refuse_architecture(cubin->sm(), sm);
    return cubin;
  } catch (const Error& error) {
    refuse(error.what(), CUDA_ERROR_INVALID_IMAGE);
  }
}

unsigned architecture_for_program() {
  ProgramCode& code = ProgramCode::get();
  const std::lock_guard lock(code.mutex);
  return *std::ranges::max_element(kPreferredArchitectures, {}, [&](unsigned sm) { return code.counts[sm]; });
}

}  // namespace warpstop::simulated_cuda

/// For the simulated runtime, which learns of the program's code before cuInit chooses the devices' architecture.
extern "C" __attribute__((visibility("default"))) void warpstop_simulator_expect_image(const void* fat_binary) {
  using namespace warpstop::simulated_cuda;
  try {
    const std::vector<FatBinaryMember> members = read_fat_binary(image_at(fat_binary));
    ProgramCode& code = ProgramCode::get();
    const std::lock_guard lock(code.mutex);
    for (const unsigned sm : kPreferredArchitectures) {
      const FatBinaryMember* best = best_member(members, sm);
      code.counts[sm].first += best != nullptr;
      code.counts[sm].second += best != nullptr && !best->is_ptx;
    }
  } catch (const warpstop::Error&) {
    return;  // loading it will say what is wrong
  }
}
