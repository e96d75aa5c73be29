#include <doctest/doctest.h>
#include <unistd.h>

#include <random>

#include "runtime/snapshot/reader.h"
#include "runtime/snapshot/records.h"
#include "runtime/snapshot/writer.h"
#include "tests/unit/test_data.h"

namespace warpstop::snapshot {

struct EarlierRelease {
  uint32_t kept = 0;
};
struct LaterRelease {
  std::string added = "default";
  uint32_t kept = 0;
};
WARPSTOP_RECORD(EarlierRelease, kept);
WARPSTOP_RECORD(LaterRelease, added, kept);

namespace {

std::filesystem::path fixture_path() { return test::data_path("snapshot/version1.wsnap"); }

struct ScratchFile {
  ~ScratchFile() { std::filesystem::remove(path); }
  const std::filesystem::path path = std::filesystem::temp_directory_path() / fmt::format("{}.wsnap", getpid());
};

/// Gives every field of a value, however deep, random contents.
template <typename T>
void randomize(T& value, std::mt19937& random) {
  if constexpr (IsRecord<T>) {
    for_each_field<T>([&](std::string_view, const auto& field) { randomize(field(value), random); });
  } else if constexpr (std::is_same_v<T, bool>) {
    value = true;
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    for (std::byte& each : writable_bytes_of(value)) each = std::byte(1 + random() % 255);
  } else if constexpr (requires { typename T::mapped_type; }) {
    randomize(value[random()], random);
  } else {
    for (unsigned left = 1 + random() % 11; left > 0; --left) {
      typename T::value_type element{};
      randomize(element, random);
      value.push_back(element);
    }
  }
}

using Sections = std::vector<std::pair<Section, Bytes>>;

Sections sections_of(ByteView file) {
  const ContainerReader reader(file);
  Sections all;
  for (const Section& section : reader.sections()) all.emplace_back(section, reader.read(section));
  return all;
}

Bytes file_of(const Sections& sections) {
  const ScratchFile scratch;
  ContainerWriter writer(scratch.path);
  for (const auto& [section, contents] : sections) writer.add(section.tag, section.key, contents, section.flags);
  writer.commit();
  return read_file(scratch.path);
}

void damage(Bytes& bytes, std::mt19937& random) {
  constexpr std::array<uint64_t, 5> kAwkward{0, 1, 1 << 22, uint64_t{1} << 32, UINT64_MAX};
  if (bytes.size() < 8) return bytes.clear();
  // Counts and names are mostly near the start of a section, and the index is at the end of a file.
  const size_t near = random() % std::min<size_t>(bytes.size() - 7, 300);
  const size_t at = std::array{near, bytes.size() - 8 - near, random() % (bytes.size() - 7)}[random() % 3];
  switch (random() % 4) {
    case 0: return bytes.resize(at);
    case 1: std::memcpy(&bytes[at], &kAwkward[random() % kAwkward.size()], 8); return;
    default: bytes[at] ^= std::byte(1 << random() % 8);
  }
}

bool is_refused(ByteView file) {
  try {
    check(file);
    return false;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

TEST_CASE_TEMPLATE("every field is stored", T, state::Stop, state::Block, Manifest) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    T value;
    randomize(value, random);
    CHECK(!(value == T()));
    CHECK((Decoder::decode<T>(Encoder::encode(value)) == value));
  }
}

TEST_CASE("releases read each other's records") {
  CHECK(Decoder::decode<EarlierRelease>(Encoder::encode(LaterRelease{"new", 7})).kept == 7);
  const auto later = Decoder::decode<LaterRelease>(Encoder::encode(EarlierRelease{7}));
  CHECK(later.kept == 7);
  CHECK(later.added == "default");
}

TEST_CASE("an unknown section is passed over, unless it is required") {
  Sections sections = sections_of(read_file(fixture_path()));
  sections.emplace_back(Section{{'N', 'E', 'X', 'T'}}, Bytes(5));
  CHECK(!is_refused(file_of(sections)));
  sections.back().first.flags = Section::kRequired;
  CHECK_THROWS_WITH(check(file_of(sections)), doctest::Contains("NEXT section, which only a newer warpstop"));
}

TEST_CASE("memory of several chunks comes back") {
  const Reader fixture(fixture_path());
  Manifest manifest = fixture.manifest();
  manifest.sources.clear();
  manifest.regions = {{1 << 20, 2 * kChunkSize + 3}, {1 << 30, 1 << 30, Region::Kind::kAllocation, true}};
  const auto fill = [](uint64_t address, std::span<std::byte> to) { std::memset(to.data(), address >> 20, to.size()); };
  const ScratchFile scratch;
  write(scratch.path, manifest, fixture.stop(), {nullptr, fill});

  const Reader reader(scratch.path);
  CHECK((reader.manifest() == manifest));
  CHECK((reader.stop().blocks == fixture.stop().blocks));
  CHECK((reader.chunk((1 << 20) + 2 * kChunkSize) == Bytes(3, std::byte{9})));
}

TEST_CASE("damage to a file is noticed, or changes nothing") {
  const Bytes whole = read_file(fixture_path());
  const Sections sections = sections_of(whole);
  unsigned refused = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Bytes file = whole;
    damage(file, random);
    if (is_refused(file)) {
      ++refused;
    } else {
      CHECK(std::ranges::equal(sections_of(file), sections, {}, &Sections::value_type::second,
                               &Sections::value_type::second));
    }
  }
  CHECK(refused > 270);
}

TEST_CASE("nonsense under good checksums is an error at worst") {
  const Sections whole = sections_of(read_file(fixture_path()));
  unsigned refused = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Sections sections = whole;
    auto& [section, contents] = sections[random() % (seed % 2 == 0 ? 4 : sections.size())];
    if (seed % 10 == 0) section.key ^= uint64_t{1} << random() % 64;
    damage(contents, random);
    refused += is_refused(file_of(sections)) ? 1 : 0;
  }
  CHECK(refused > 50);
}

}  // namespace warpstop::snapshot
