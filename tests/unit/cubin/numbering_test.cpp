// Extended section numbering. ptxas needs it for 22,000 kernels, which take a minute to compile, so these are written.

#include <doctest/doctest.h>

#include <cstring>

#include "instrumentation/cubin/writer.h"
#include "support/error.h"
#include "tests/unit/test_data.h"

namespace warpstop::cubin {
namespace {

constexpr uint32_t kSections = 0x10002;
constexpr uint32_t kHomes[] = {4, SHN_LORESERVE - 1, SHN_LORESERVE, SHN_ABS, SHN_XINDEX, 0x10000, 0x10001};

std::string kernel_in(uint32_t section) { return fmt::format("in_{}", section); }

/// Symbol i + 1 is a kernel in section kHomes[i].
Bytes write_large_cubin() {
  Writer writer(*test::load_cubin("cubin/small.cubin"));
  for (uint32_t section = Writer::kSymbolTable + 1; section < kSections; ++section) {
    writer.add_section(".text." + kernel_in(section), {.sh_type = SHT_PROGBITS, .sh_flags = SHF_EXECINSTR});
  }
  for (const uint32_t home : kHomes) {
    writer.add_symbol_in(home, kernel_in(home), {.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), .st_other = 0x10});
  }
  writer.add_symbol("undefined", {});
  return writer.finish();
}

struct LargeCubin {
  LargeCubin() : image(written().image().begin(), written().image().end()) {}

  static const Cubin& written() {
    static const auto cubin = Cubin::parse(write_large_cubin());
    return *cubin;
  }
  template <typename T>
  void patch(uint64_t offset, T value) {
    std::memcpy(&image.at(offset), &value, sizeof value);
  }
  static uint64_t start_of(std::string_view section) {
    return written().sections()[written().find_section(section).value()].header.sh_offset;
  }
  void set_plain_index(uint32_t symbol, Elf64_Section index) {
    patch(start_of(".symtab") + symbol * sizeof(Elf64_Sym) + offsetof(Elf64_Sym, st_shndx), index);
  }
  void set_large_index(uint32_t symbol, uint32_t index) { patch(start_of(".symtab_shndx") + 4 * symbol, index); }

  Bytes image;
};

void check_kernels(const Cubin& cubin) {
  for (const uint32_t home : kHomes) CHECK(cubin.kernel(kernel_in(home)).section == home);
  CHECK_FALSE(cubin.find_symbol("undefined")->is_defined());
}

TEST_CASE_FIXTURE(LargeCubin, "a cubin may have more sections than its header can count") {
  CHECK(written().header().e_shnum == 0);
  CHECK(written().sections().size() == kSections + 1);
  CHECK(written().sections().back().data.size() == 4 * written().symbols().size());
  check_kernels(written());
}

TEST_CASE_FIXTURE(LargeCubin, "the other ways of numbering sections are read") {
  // As ptxas has it.
  set_large_index(1, 99);
  set_plain_index(3, SHN_LORESERVE);
  set_large_index(3, 0);
  // As the ELF standard allows.
  patch(offsetof(Elf64_Ehdr, e_shstrndx), Elf64_Half{SHN_XINDEX});
  patch(written().header().e_shoff + offsetof(Elf64_Shdr, sh_link), Elf64_Word{written().header().e_shstrndx});
  check_kernels(*Cubin::parse(image));
}

TEST_CASE_FIXTURE(LargeCubin, "a bad section number is an error") {
  SUBCASE("a count beyond the file") { patch(written().header().e_shoff + offsetof(Elf64_Shdr, sh_size), UINT64_MAX); }
  SUBCASE("an index beyond the count") { set_large_index(7, kSections + 1); }
  SUBCASE("a reserved index") { set_plain_index(1, SHN_ABS); }
  SUBCASE("no table of indexes") {
    patch(written().header().e_shoff + kSections * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_link), Elf64_Word{0});
  }
  CHECK_THROWS_AS(Cubin::parse(image), Error);
}

}  // namespace
}  // namespace warpstop::cubin
