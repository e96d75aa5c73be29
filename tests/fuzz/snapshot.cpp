// The input is a snapshot file. Nearly every mutation of one fails a checksum, so half of the mutations are made inside
// a section, which is then packed again.

#include <unistd.h>

#include "runtime/snapshot/container.h"
#include "runtime/snapshot/reader.h"
#include "support/files.h"
#include "tests/fuzz/fuzz.h"

using namespace warpstop;

extern "C" __attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

Bytes with_a_section_mutated(ByteView file, unsigned seed) {
  static const auto kPath = std::filesystem::temp_directory_path() / fmt::format("warpstop-fuzz-{}", getpid());
  const snapshot::ContainerReader reader(file);
  snapshot::ContainerWriter writer(kPath);
  for (const snapshot::Section& section : reader.sections()) {
    Bytes contents = reader.read(section);
    if (&section == &reader.sections()[seed % reader.sections().size()] && !contents.empty()) {
      contents.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(contents.data()), contents.size(), contents.size()));
    }
    writer.add(section.tag, section.key, std::move(contents), section.flags);
  }
  writer.commit();
  Bytes packed = read_file(kPath);
  std::filesystem::remove(kPath);
  return packed;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Bytes packed;
  if (seed % 2 == 0) fuzz::attempt([&] { packed = with_a_section_mutated(fuzz::bytes_at(data, size), seed / 2); });
  if (packed.empty() || packed.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::memcpy(data, packed.data(), packed.size());
  return packed.size();
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::attempt([&] { snapshot::check(fuzz::bytes_at(data, size)); });
  return 0;
}
