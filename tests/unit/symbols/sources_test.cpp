#include "runtime/symbols/sources.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "tests/unit/symbols/fixture.h"

namespace warpstop::symbols::fixture {
namespace {

struct Folder {
  ~Folder() { std::filesystem::remove_all(path); }

  std::string write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((path / name).parent_path());
    write_file(path / name, std::as_bytes(std::span(text)));
    return path / name;
  }

  std::filesystem::path path = std::filesystem::temp_directory_path() / fmt::format("warpstop sourcé {}", getpid());
};

}  // namespace

TEST_CASE("line ends, a byte-order mark and control characters do not reach the terminal") {
  const Folder folder;
  const SourceFile file{folder.write("k.cu", "\xef\xbb\xbfone\r\n\r\n\tthrée \x1b[2J\nlast")};
  Sources sources;
  CHECK(sources.read(file)->lines == Names{"one", "", "\tthrée \\x1b[2J", "last"});
  CHECK(sources.line({file, 4}) == "last");
  CHECK_FALSE(sources.line({file, 5}));
  CHECK_FALSE(sources.line({file, 0}));
}

TEST_CASE("a moved file is found through directories and substitutions") {
  const Folder folder;
  folder.write("src/k.cu", "right");
  folder.write("k.cu", "only the same base name");
  const SourceLine line{{"/built/on/another/machine/src/k.cu"}, 1};

  Sources sources;
  CHECK_THROWS_WITH_AS(sources.read(line.file), doctest::Contains("substitute-path"), Error);
  sources.substitutions = {{"/built/on/another/mach", folder.path}};
  CHECK_FALSE(sources.line(line));
  sources.substitutions.push_back({"/built/on/another/machine/", folder.path});
  CHECK(sources.line(line) == "right");
  sources.substitutions.clear();
  sources.directories = {folder.path};
  CHECK(sources.line(line) == "right");
  CHECK_THROWS_AS(sources.read({folder.path / "src"}), Error);
}

TEST_CASE("the source of a kernel that CuPy compiled is found in its cache") {
  const Folder folder;
  const SourceLine line{{"/tmp/since deleted/0a1b.cubin.cu"}, 1};
  setenv("CUPY_CACHE_DIR", folder.path.c_str(), 1);
  Sources sources;
  CHECK_THROWS_WITH_AS(sources.read(line.file), doctest::Contains("0a1b.cubin and run again"), Error);
  folder.write("0a1b.cubin.cu", "kept");
  CHECK(sources.line(line) == "kept");
  unsetenv("CUPY_CACHE_DIR");
}

TEST_CASE("a file that changed since the build is noticed") {
  const Folder folder;
  const std::string path = folder.write("k.cu", "four");
  const int64_t now = time(nullptr);
  CHECK_FALSE(Sources().read({path, 4, now + 5})->changed);
  CHECK(Sources().read({path, 4, now - 100})->changed);
  CHECK(Sources().read({path, 5, now + 5})->changed);
  CHECK_FALSE(Sources().read({path})->changed);
  CHECK(build("lines").symbols.find_files("scale.cuh").at(0).size == file_size(test::data_path("symbols/scale.cuh")));
}

TEST_CASE("disassembly names its targets") {
  for (const char* name : {"debug", "lines", "debug.sm_120"}) {
    CAPTURE(std::string(name));
    Build& subject = build(name);
    const CodeAddress call = subject.next_with(subject.scope("recurse").address, "CALL");
    CHECK(subject.instruction(call).ends_with(" <fibonacci>"));
    for (const DisassembledInstruction& instruction : subject.code(call.section)) {
      CHECK(instruction.text.find(".L_") == std::string::npos);
    }
  }
  Build& lines = build("lines");
  const CodeAddress top = lines.scope("item").address;
  CHECK(lines.instruction(lines.next_with(top, "BRA")).ends_with(fmt::format("BRA <+{:#x}>", top.offset)));
}

TEST_CASE("an instruction names its registers") {
  const auto registers = [](const char* text) { return DisassembledInstruction{{}, text}.registers(); };
  CHECK(registers("@!P1 STG.E desc[UR6][R2.64+0x4], R9") == Names{"P1", "UR6", "R2", "R3", "R9"});
  CHECK(registers("FFMA R0, -R7.reuse, |R7|, RZ") == Names{"R0", "R7"});
  CHECK(registers("R2UR UR4, R24") == Names{"UR4", "R24"});
  CHECK(registers("CALL.REL.NOINC <f<int, R2>>").empty());
}

TEST_CASE("nvdisasm runs in a program that ignores its children, and its refusal is an error") {
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  Build bare("bare");
  CHECK(bare.instruction(bare.symbols.find_entries("loop").at(0)) == "LDC R1, c[0x0][0x28]");
  std::signal(SIGCHLD, previous);

  Bytes image(bare.cubin->image().begin(), bare.cubin->image().end());
  const uint32_t section = bare.symbols.find_entries("loop").at(0).section;
  std::fill_n(image.data() + bare.cubin->sections()[section].header.sh_offset, 32, std::byte{0xff});
  CHECK_THROWS_WITH_AS(Disassembler().section(cubin::Cubin::parse(image), section), doctest::Contains("cannot read"),
                       Error);
}

}  // namespace warpstop::symbols::fixture
