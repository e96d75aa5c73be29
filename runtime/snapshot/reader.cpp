#include "runtime/snapshot/reader.h"

#include "runtime/snapshot/consistency.h"
#include "runtime/snapshot/records.h"
#include "support/text.h"

namespace warpstop::snapshot {
namespace {

constexpr std::array kKnownTags{kManifestTag, kCodeTag, kStopTag, kBlockTag, kSourceTag, kMemoryTag};
// A GPU's registers and shared memory are a few hundredths of this.
constexpr uint64_t kMostThreadBytes = uint64_t{8} << 30;

std::string tag_text(Tag tag) { return printable({tag.data(), tag.size()}); }

/// Puts a text before the message of an Error.
template <typename Action>
auto blaming(const std::string& lead, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error("{}{}", lead, error.what());
  }
}

}  // namespace

struct Reader::Parts {
  template <typename File>
  explicit Parts(const File& file) : container(file) {
    for (const Section& section : container.sections()) {
      if ((section.flags & Section::kRequired) != 0 && std::ranges::count(kKnownTags, section.tag) == 0) {
        throw Error("it has a {} section, which only a newer warpstop understands", tag_text(section.tag));
      }
      if (!sections[section.tag].try_emplace(section.key, section).second) {
        throw Error("it is corrupt: it has a {} section twice", tag_text(section.tag));
      }
    }
  }

  const Section& find(Tag tag, uint64_t key) const {
    const auto tagged = sections.find(tag);
    if (tagged == sections.end() || !tagged->second.contains(key)) {
      throw Error("it is corrupt: a {} section is missing", tag_text(tag));
    }
    return tagged->second.at(key);
  }

  Bytes read(Tag tag, uint64_t key = 0) const { return container.read(find(tag, key)); }

  template <typename T>
  T read_record(Tag tag, uint64_t key = 0) const {
    const Bytes bytes = read(tag, key);
    return blaming("it is corrupt: ", [&] { return Decoder::decode<T>(bytes); });
  }

  void read_blocks(state::Stop& stop) {
    uint64_t total = 0;
    for (const auto& [index, section] : sections[kBlockTag]) {
      total += std::min(section.size, kMostThreadBytes + 1);
      if (total > kMostThreadBytes) throw Error("its threads take more than the limit of {} bytes", kMostThreadBytes);
    }
    for (const auto& [index, section] : sections[kBlockTag]) {
      state::Block& block = stop.blocks[index] = read_record<state::Block>(kBlockTag, index);
      blaming("it is corrupt: ", [&] { check_block(stop, block); });
    }
  }

  void check_chunks(const Region& region) const {
    for (uint64_t at = region.start; at < region.end(); at += kChunkSize) {
      if (find(kMemoryTag, at).size != std::min(kChunkSize, region.end() - at)) {
        throw Error("it is corrupt: the memory at {:#x} has the wrong size", at);
      }
    }
  }

  ContainerReader container;
  std::map<Tag, std::map<uint64_t, Section>> sections;
};

Reader::Reader(const std::filesystem::path& path) : error_lead_(fmt::format("cannot read {}: ", path.string())) {
  parts_ = blaming(error_lead_, [&] { return std::make_unique<Parts>(path); });
  blaming(error_lead_, [&] { load(); });
}

Reader::Reader(ByteView file) : error_lead_("cannot read the snapshot: ") {
  parts_ = blaming(error_lead_, [&] { return std::make_unique<Parts>(file); });
  blaming(error_lead_, [&] { load(); });
}

Reader::~Reader() = default;

void Reader::load() {
  manifest_ = parts_->read_record<Manifest>(kManifestTag);
  stop_ = parts_->read_record<state::Stop>(kStopTag);
  stop_.cubin = cubin::Cubin::parse(parts_->read(kCodeTag));
  blaming("it is corrupt: ", [&] { check_launch(stop_); });
  parts_->read_blocks(stop_);
  blaming("it is corrupt: ", [&] { check_manifest(manifest_, stop_); });
  for (const Region& region : manifest_.regions) {
    if (!region.left_out) parts_->check_chunks(region);
  }
}

Bytes Reader::chunk(uint64_t address) const {
  return blaming(error_lead_, [&] { return parts_->read(kMemoryTag, address); });
}

std::optional<std::string> Reader::source(const std::string& path) const {
  const auto found = std::ranges::find(manifest_.sources, path);
  if (found == manifest_.sources.end()) return std::nullopt;
  const Bytes text = blaming(error_lead_, [&] { return parts_->read(kSourceTag, found - manifest_.sources.begin()); });
  return std::string(reinterpret_cast<const char*>(text.data()), text.size());
}

void check(ByteView file) {
  const Reader reader(file);
  for (const std::string& path : reader.manifest().sources) reader.source(path);
  for (const Region& region : reader.manifest().regions) {
    for (uint64_t at = region.start; !region.left_out && at < region.end(); at += kChunkSize) reader.chunk(at);
  }
}

}  // namespace warpstop::snapshot
