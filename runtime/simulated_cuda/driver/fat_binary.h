#pragma once

#include <vector>

#include "support/bytes.h"

namespace warpstop::simulated_cuda {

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

struct FatBinaryHeader {
  static constexpr uint32_t kMagic = 0xba55ed50;

  uint32_t magic;
  uint16_t version, size;
  uint64_t members_size;
};

/// Leaves out other kinds of member. Throws an Error if the fat binary is malformed.
std::vector<FatBinaryMember> read_fat_binary(ByteView image);

}  // namespace warpstop::simulated_cuda
