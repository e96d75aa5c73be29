#include "instrumentation/cubin/attributes.h"

#include <algorithm>

#include "support/error.h"

namespace warpstop::cubin {

Attribute Attribute::of_words(AttributeId id, std::span<const uint32_t> words) {
  const ByteView bytes = std::as_bytes(words);
  return {id, Format::kPayload, 0, Bytes(bytes.begin(), bytes.end())};
}

std::vector<uint32_t> Attribute::words() const {
  std::vector<uint32_t> all(payload.size() / 4);
  for (size_t i = 0; i < all.size(); ++i) all[i] = word(i);
  return all;
}

uint32_t Attribute::word(size_t index) const {
  return ByteReader(payload, "cubin attribute").seek(4 * index).read<uint32_t>();
}

std::vector<Attribute> parse_attributes(ByteView section) {
  std::vector<Attribute> attributes;
  for (ByteReader reader(section, "cubin attribute"); !reader.at_end();) {
    Attribute& attribute = attributes.emplace_back();
    attribute.format = reader.read<Attribute::Format>();
    attribute.id = reader.read<AttributeId>();
    const auto value = reader.read<uint16_t>();
    if (attribute.format == Attribute::Format::kPayload) {
      append(attribute.payload, reader.take(value));
    } else {
      attribute.value = value;
    }
  }
  return attributes;
}

Bytes write_attributes(std::span<const Attribute> attributes) {
  Bytes section;
  for (const Attribute& attribute : attributes) {
    if (attribute.payload.size() > UINT16_MAX) throw Refusal("one of its attributes would outgrow the cubin format");
    const bool sized = attribute.format == Attribute::Format::kPayload;
    append(section, bytes_of(attribute.format));
    append(section, bytes_of(attribute.id));
    append(section, bytes_of(sized ? static_cast<uint16_t>(attribute.payload.size()) : attribute.value));
    append(section, attribute.payload);
  }
  return section;
}

const Attribute* find_attribute(std::span<const Attribute> attributes, AttributeId id) {
  const auto found = std::ranges::find(attributes, id, &Attribute::id);
  return found == attributes.end() ? nullptr : &*found;
}

}  // namespace warpstop::cubin
