// What is kept on disk between runs.

#include <doctest/doctest.h>
#include <sys/resource.h>

#include <algorithm>
#include <future>
#include <random>

#include "instrumentation/rewrite/checks.h"
#include "runtime/preempt/shadow_store.h"
#include "support/build_id.h"
#include "support/error.h"
#include "support/exceptions.h"
#include "tests/unit/test_data.h"

namespace warpstop::preempt {
namespace {

namespace fs = std::filesystem;

struct CacheFolder {
  CacheFolder() {
    std::string pattern = fs::temp_directory_path() / "warpstop cache XXXXXX";
    top = mkdtemp(pattern.data());
    folder = top / "not/yet/made";
  }
  ~CacheFolder() { fs::remove_all(top); }
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;

  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), fs::directory_iterator()}; }
  uint64_t bytes_used() const {
    uint64_t total = 0;
    for (const fs::path& file : files()) total += fs::file_size(file);
    return total;
  }

  fs::path top, folder;
};

Digest key_number(uint64_t number) { return digest_of(bytes_of(number)); }

Bytes value_number(uint64_t number, size_t size = 1000) {
  Bytes value(size);
  std::minstd_rand random(number + 1);
  for (std::byte& each : value) each = static_cast<std::byte>(random());
  return value;
}

TEST_CASE("a digest is MurmurHash3's") {
  constexpr std::string_view kText = "The quick brown fox jumps over the lazy dog";
  CHECK(digest_of(std::as_bytes(std::span(kText))) == Digest{0xe34bbc7bbc071b6c, 0x7a433ca9c49a9347});
  CHECK(digest_of({}) == Digest{});
}

TEST_CASE_FIXTURE(CacheFolder, "a value comes back by its key, from files that only the user can reach") {
  CHECK_FALSE(DiskCache(folder).find(key_number(1)));
  CHECK_FALSE(fs::exists(top / "not"));
  DiskCache(folder).store(key_number(1), value_number(1));
  CHECK(DiskCache(folder).find(key_number(1)) == value_number(1));
  CHECK_FALSE(DiskCache(folder).find(key_number(2)));
  REQUIRE(files().size() == 1);
  for (const fs::path& path : {top / "not", folder, files()[0]}) {
    CHECK((fs::status(path).permissions() & ~fs::perms::owner_all) == fs::perms::none);
  }
}

TEST_CASE_FIXTURE(CacheFolder, "a damaged file counts as missing, and is replaced") {
  const DiskCache cache(folder);
  cache.store(key_number(1), value_number(1, 50));
  const fs::path file = files().at(0);
  const Bytes sound = read_file(file);
  const auto is_missing_with = [&](ByteView bytes) {
    write_file(file, bytes);
    return !cache.find(key_number(1));
  };
  for (size_t at = 0; at < sound.size(); ++at) {
    Bytes flipped = sound;
    flipped[at] ^= std::byte{1} << at % 8;
    CHECK(is_missing_with(flipped));
    CHECK(is_missing_with(std::span(sound).first(at)));
  }
  CHECK(is_missing_with(Bytes(sound.size())));
  cache.store(key_number(1), value_number(1, 50));
  CHECK(cache.find(key_number(1)) == value_number(1, 50));
}

TEST_CASE_FIXTURE(CacheFolder, "a sound file under another key's name is not used") {
  const DiskCache cache(folder);
  cache.store(key_number(1), value_number(1));
  cache.store(key_number(2), value_number(2));
  const std::vector<fs::path> both = files();
  fs::copy_file(both.at(0), both.at(1), fs::copy_options::overwrite_existing);
  const bool first = cache.find(key_number(1)).has_value(), second = cache.find(key_number(2)).has_value();
  CHECK(first != second);
}

TEST_CASE_FIXTURE(CacheFolder, "what others could have written is not used") {
  const DiskCache cache(folder);
  cache.store(key_number(1), value_number(1));
  SUBCASE("a file") { fs::permissions(files().at(0), fs::perms::group_write, fs::perm_options::add); }
  SUBCASE("a folder") {
    fs::permissions(folder, fs::perms::others_write, fs::perm_options::add);
    cache.store(key_number(2), value_number(2));
    CHECK(files().size() == 1);
  }
  CHECK_FALSE(cache.find(key_number(1)));
}

TEST_CASE_FIXTURE(CacheFolder, "where nothing can be written, nothing is left behind") {
  SUBCASE("a file is in the folder's way") {
    write_file(top / "not", {});
    DiskCache(folder).store(key_number(1), value_number(1));
  }
  SUBCASE("a folder is in the file's way") {
    DiskCache(folder).store(key_number(1), value_number(1));
    const fs::path file = files().at(0);
    fs::remove(file);
    fs::create_directory(file);
    DiskCache(folder).store(key_number(1), value_number(1));
    CHECK(files().size() == 1);
  }
  SUBCASE("files may not be so large") {
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{100, before.rlim_max};
    const OnLeaving put_back([&] { setrlimit(RLIMIT_FSIZE, &before); });
    setrlimit(RLIMIT_FSIZE, &small);
    DiskCache(folder).store(key_number(1), value_number(1));
  }
  CHECK_FALSE(DiskCache(folder).find(key_number(1)));
}

TEST_CASE_FIXTURE(CacheFolder, "the folder stays within its limit, and keeps what was used last") {
  constexpr uint64_t kLimit = 200'000, kCount = 600;
  const auto let_a_day_pass = [&] {
    for (const fs::path& file : files()) fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(24));
  };
  for (uint64_t number = 0; number < kCount; ++number) {
    const DiskCache of_new_process(folder, kLimit);
    of_new_process.store(key_number(number), value_number(number));
    if (number % 50 != 0) continue;
    REQUIRE(bytes_used() <= kLimit);
    let_a_day_pass();
    REQUIRE(of_new_process.find(key_number(0)));
  }
  CHECK(bytes_used() > kLimit / 2);
  CHECK_FALSE(DiskCache(folder).find(key_number(1)));
  CHECK(DiskCache(folder).find(key_number(kCount - 1)));
}

TEST_CASE_FIXTURE(CacheFolder, "users that store, find and trim at once get only right values") {
  const auto use = [&](unsigned seed) {
    const DiskCache cache(folder, 20'000);
    std::minstd_rand random(seed);
    std::pair<unsigned, unsigned> right_and_wrong;
    for (int turn = 0; turn < 300; ++turn) {
      const uint64_t number = random() % 24;
      const std::optional<Bytes> found = cache.find(key_number(number));
      if (found) ++(found == value_number(number) ? right_and_wrong.first : right_and_wrong.second);
      cache.store(key_number(number), value_number(number));
    }
    return right_and_wrong;
  };
  std::array users{std::async(std::launch::async, use, 1), std::async(std::launch::async, use, 2),
                   std::async(std::launch::async, use, 3)};
  for (auto& user : users) {
    const auto [right, wrong] = user.get();
    CHECK(right > 0);
    CHECK(wrong == 0);
  }
}

/// All that a shadow is made from.
struct Recipe {
  std::string cubin, kernel;
  uint64_t base = 1ULL << 40;  ///< of the addresses in the process
  LaunchShape shape{{2}, {64}};
  uint32_t stack_limit = 1024;
  enum class Traps : uint8_t { kNone, kPlain, kFiltered, kOnWindow, kOnAccesses } traps = Traps::kNone;
  rewrite::Variant variant;
};

std::vector<rewrite::Trap> traps_of(const Recipe& recipe, const rewrite::ShadowSpec& spec) {
  using enum Recipe::Traps;
  using rewrite::Condition;
  const cubin::CodeAddress second = spec.linked.address_at(spec.analysis.site_for.at(1).value());
  std::vector<rewrite::Trap> traps;
  if (recipe.traps == kPlain || recipe.traps == kFiltered) traps.push_back({second, {}, recipe.traps == kFiltered});
  if (recipe.traps == kOnWindow) traps.push_back({second, Condition::window(Condition::Space::kConstant)});
  if (recipe.traps != kOnAccesses) return traps;
  for (const rewrite::AccessSite& site : rewrite::find_accesses(rewrite::KernelCode(spec)).sites) {
    traps.push_back({spec.linked.address_at(site.offset), rewrite::bad_access_condition(site)});
  }
  return traps;
}

/// Checks that the store gives what the rewriter does, and returns whether that came from disk.
bool comes_from_disk(ShadowStore& store, const Recipe& recipe) {
  const rewrite::Bindings bindings{.address_of =
                                       [&](const cubin::Symbol& symbol) {
                                         return recipe.base + std::hash<std::string_view>()(symbol.name) % 4096 * 256;
                                       },
                                   .constant_window = recipe.base / 2};
  const rewrite::ShadowSpec spec = rewrite::prepare(
      rewrite::link(test::load_cubin(recipe.cubin), recipe.kernel, bindings), recipe.shape, recipe.stack_limit);
  const std::vector<rewrite::Trap> traps = traps_of(recipe, spec);
  const uint64_t before = store.found();
  const rewrite::Shadow given = store.shadow(spec, traps, recipe.variant),
                        made = rewrite::make_shadow(spec, traps, {}, recipe.variant);
  REQUIRE((given.image == made.image));
  REQUIRE((given.resume_stubs == made.resume_stubs && given.resume_table == made.resume_table));
  REQUIRE((given.displaced == made.displaced && given.trampoline_sites == made.trampoline_sites));
  return store.found() > before;
}

TEST_CASE_FIXTURE(CacheFolder, "a shadow from disk is the one that would be made, whatever has changed") {
  const std::pair<const char*, const char*> kernels[] = {
      {"corpus/variables.O3.cubin", "device_variables"},  {"corpus/variables.G.cubin", "device_variables"},
      {"corpus/variables.G.cubin", "constant_variables"}, {"corpus/calls.G.cubin", "function_pointers"},
      {"corpus/calls.O3.cubin", "divergent_recursion"},   {"preempt/special.cubin", "holds_windows"}};
  const auto store = ShadowStore::open(folder);
  REQUIRE(store);
  std::mt19937 random(1);
  for (const auto& [cubin, kernel] : kernels) {
    Recipe recipe{cubin, kernel};
    CAPTURE(recipe.kernel);
    for (int change = 0; change < 40; ++change) {
      switch (random() % 7) {
        case 0: recipe.shape.block.x = 32 << random() % 2; break;
        case 1: recipe.shape.dynamic_shared = 64 * (random() % 2); break;
        case 2: recipe.stack_limit = 1024 << random() % 2; break;
        case 3: recipe.variant = {random() % 2 == 0, random() % 2 == 0}; break;
        case 4: recipe.traps = static_cast<Recipe::Traps>(random() % 5); break;
        default: recipe.base += 0x1'2340'0000; break;
      }
      comes_from_disk(*store, recipe);
    }
    CHECK(comes_from_disk(*store, recipe));
  }
}

TEST_CASE_FIXTURE(CacheFolder, "a shadow serves other grids and other addresses, but not another build") {
  Recipe recipe{
      .cubin = "corpus/variables.O3.cubin", .kernel = "device_variables", .traps = Recipe::Traps::kOnAccesses};
  CHECK_FALSE(comes_from_disk(*ShadowStore::open(folder), recipe));
  recipe.shape.grid = {900, 3};
  recipe.base *= 3;
  CHECK(comes_from_disk(*ShadowStore::open(folder), recipe));

  Bytes build = own_build_id();
  build.at(0) ^= std::byte{1};
  ShadowStore of_other_build(DiskCache(folder / "shadows"), build);
  CHECK_FALSE(comes_from_disk(of_other_build, recipe));
  CHECK(comes_from_disk(of_other_build, recipe));
}

}  // namespace
}  // namespace warpstop::preempt
