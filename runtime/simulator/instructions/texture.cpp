// Textures and surfaces, in the forms of sm_90 and later, which keep the object's handle in a uniform register.

#include <algorithm>
#include <cmath>

#include "runtime/simulator/instructions/addressing.h"
#include "runtime/simulator/instructions/float_format.h"

namespace warpstop::simulator {
namespace {

using Texel = std::array<uint32_t, 4>;
using Indexes = std::array<int64_t, 3>;

/// The operands that all of these instructions have.
class TextureOperands {
 public:
  TextureOperands(Decoder& d, unsigned dimensions)
      : dimensions_(dimensions), coordinates_(d.register_at(kRa, dimensions)), handle_(d.uniform_at(kTextureHandle)) {
    d.expect(kHasUniform, 1);
    if (d.sm() >= 100) d.expect(kTextureHandleHigh, 0xff);
    d.ignore(kCachePolicy);
  }

  const Texture& texture(const Warp& warp) const {
    const auto& all = warp.environment().machine.textures;
    const auto found = all.find(warp.read(handle_)[0]);
    if (found == all.end()) throw Error("{:#x} is no texture or surface object", warp.read(handle_)[0]);
    return found->second;
  }

  /// Those that the instruction does not have are zero.
  Payload coordinates(const Warp& warp) const {
    Payload words{};
    Source next = coordinates_;
    for (unsigned axis = 0; axis < dimensions_; ++axis, next.index += next.file == File::kRegister) {
      words[axis] = warp.read(next);
    }
    return words;
  }

 private:
  unsigned dimensions_;
  Source coordinates_, handle_;
};

/// -1 for the border. Wrapping and mirroring need normalized coordinates, and otherwise clamp.
int64_t nearest_index(const Texture& texture, unsigned axis, float coordinate) {
  using enum Texture::Edge;
  constexpr double kFarthest = 1e15;
  const auto size = static_cast<int64_t>(texture.size[axis]);
  const double scaled = std::isnan(coordinate) ? 0 : double{coordinate} * (texture.normalized ? size : 1);
  const auto index = static_cast<int64_t>(std::clamp(std::floor(scaled), -kFarthest, kFarthest));
  const Texture::Edge edge = texture.edges[axis];
  if (edge == kBorder) return index < size ? std::max<int64_t>(index, -1) : -1;
  if (edge == kClamp || !texture.normalized) return std::clamp<int64_t>(index, 0, size - 1);
  const int64_t in_two = (index % (2 * size) + 2 * size) % (2 * size);
  return in_two < size ? in_two : edge == kWrap ? in_two - size : 2 * size - 1 - in_two;
}

bool is_inside(const Texture& texture, Indexes at) {
  return uint64_t(at[0]) < texture.size[0] && uint64_t(at[1]) < texture.size[1] && uint64_t(at[2]) < texture.size[2];
}

Texel read_texel(Warp& warp, unsigned lane, const Texture& texture, Indexes at) {
  const Texture::Format format = texture.format;
  const Address address = texture.row(at[1], at[2]) + at[0] * format.size();
  const std::byte* bytes = warp.locate(Space::kGlobal, lane, address, format.size(), "load");
  Texel texel{};
  for (unsigned channel = 0; channel < format.channels; ++channel) {
    std::memcpy(&texel[channel], bytes + channel * format.channel_size, format.channel_size);
    texel[channel] = extend(texel[channel], 8 * format.channel_size, format.is_signed);
  }
  return texel;
}

/// The channels of its mask go to two registers, and then to two more.
template <typename Fetch>
Action texture_read(Decoder& d, Fetch fetch) {
  const TextureOperands operands(d, 1 + d.choice(kDimensions, 3));
  d.register_at(kRb);  // the level of detail, and there is only one
  d.ignore(kLevelMode);
  d.expect(kPredicateOut, Predicate::kTrue);
  const uint32_t mask = d.bits(kChannels), count = std::popcount(mask);
  const Destination first = d.destination(std::min(count, 2U)), second = d.destination_at(kRc, std::max(count, 3U) - 2);
  return [=](Warp& warp) {
    const Texture& texture = operands.texture(warp);
    const Payload at = operands.coordinates(warp);
    PerLane<Texel> texels{};
    for (const unsigned lane : EachLane{warp.executing()}) {
      texels[lane] = fetch(warp, lane, texture, std::array{at[0][lane], at[1][lane], at[2][lane]});
    }
    unsigned written = 0;
    for (const unsigned channel : EachLane{mask}) {
      warp.write((written < 2 ? first : second) + written % 2,
                 per_lane([&](unsigned lane) { return texels[lane][channel]; }));
      ++written;
    }
  };
}

Action tex(Decoder& d) {
  return texture_read(d, [](Warp& warp, unsigned lane, const Texture& texture, std::array<uint32_t, 3> given) {
    Indexes at;
    for (unsigned axis = 0; axis < at.size(); ++axis) at[axis] = nearest_index(texture, axis, as_float(given[axis]));
    return is_inside(texture, at) ? read_texel(warp, lane, texture, at) : texture.border;
  });
}

Action tld(Decoder& d) {
  return texture_read(d, [](Warp& warp, unsigned lane, const Texture& texture, std::array<uint32_t, 3> given) {
    const Indexes at{given[0], given[1], given[2]};
    return is_inside(texture, at) ? read_texel(warp, lane, texture, at) : Texel{};
  });
}

/// A surface's first coordinate counts bytes.
class SurfaceAccess {
 public:
  explicit SurfaceAccess(Decoder& d)
      : size(d), operands(d, dimensions(d)), outside_(Outside(d.choice(kOutOfRange, 3))) {
    d.expect(kWideAddress, 1);
    ignore_ordering(d);
  }

  /// Null where the access is to be left out.
  std::byte* locate(Warp& warp, unsigned lane, const Texture& surface, const Payload& given, const char* access) const {
    const Indexes ends{int64_t(surface.size[0] * surface.format.size()) - size.bytes, int64_t(surface.size[1]) - 1,
                       int64_t(surface.size[2]) - 1};
    Indexes at;
    for (unsigned axis = 0; axis < at.size(); ++axis) {
      const int64_t wanted = static_cast<int32_t>(given[axis][lane]);
      at[axis] = std::max<int64_t>(std::min(wanted, ends[axis]), 0);
      if (at[axis] == wanted || outside_ == Outside::kClamp) continue;
      if (outside_ == Outside::kIgnore) return nullptr;
      throw LaneError(lane, "coordinate {} is outside the surface in a {}", wanted, access)
          .caused_by(Cause::kBadAddress);
    }
    return warp.locate(Space::kGlobal, lane, surface.row(at[1], at[2]) + at[0], size.bytes, access);
  }

  AccessSize size;
  TextureOperands operands;

 private:
  enum class Outside : uint8_t { kIgnore, kClamp, kTrap };

  static unsigned dimensions(Decoder& d) {
    const uint32_t code = d.bits(kDimensions);
    if (code != 0 && code != 3 && code != 5) d.refuse(kDimensions);
    return code / 2 + 1;
  }

  Outside outside_;
};

Action suld(Decoder& d) {
  const SurfaceAccess access(d);
  d.expect(kPredicateOut, Predicate::kTrue);
  return [access, to = d.destination(access.size.words())](Warp& warp) {
    const Texture& surface = access.operands.texture(warp);
    const Payload at = access.operands.coordinates(warp);
    Payload loaded{};
    for (const unsigned lane : EachLane{warp.executing()}) {
      if (const std::byte* bytes = access.locate(warp, lane, surface, at, "load"))
        unpack(bytes, access.size, loaded, lane);
    }
    write_payload(warp, to, access.size, loaded);
  };
}

Action sust(Decoder& d) {
  const SurfaceAccess access(d);
  return [access, data = d.register_at(kRb, access.size.words())](Warp& warp) {
    const Texture& surface = access.operands.texture(warp);
    const Payload at = access.operands.coordinates(warp), stored = read_payload(warp, data, access.size);
    for (const unsigned lane : EachLane{warp.executing()}) {
      if (std::byte* bytes = access.locate(warp, lane, surface, at, "store")) pack(stored, lane, access.size, bytes);
    }
  };
}

constexpr Opcode kTextureOpcodes[] = {
    row(0xf60, "TEX", tex, Queue::kOther).on(90),   row(0xf66, "TLD", tld, Queue::kOther).on(90),
    row(0xf99, "SULD", suld, Queue::kOther).on(90), row(0xf9d, "SUST", sust, Queue::kOther).on(90),
    row(0xb60, "TEX before sm_90", nullptr),        row(0x361, "TEX before sm_90", nullptr),
    row(0xb66, "TLD before sm_90", nullptr),        row(0x367, "TLD before sm_90", nullptr),
};

}  // namespace

std::span<const Opcode> texture_opcodes() { return kTextureOpcodes; }

}  // namespace warpstop::simulator
