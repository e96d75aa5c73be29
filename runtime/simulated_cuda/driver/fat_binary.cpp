// The format is not documented. These fields are as nvcc 12 and 13 write them.

#include "runtime/simulated_cuda/driver/fat_binary.h"

#include <lz4.h>
#include <zstd.h>

#include "support/error.h"

namespace warpstop::simulated_cuda {
namespace {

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

}  // namespace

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

}  // namespace warpstop::simulated_cuda
