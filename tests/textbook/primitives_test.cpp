#include <algorithm>
#include <set>

#include "tests/textbook/textbook.h"

namespace warpstop::test {
namespace {

std::vector<int> sums_of_runs(const std::vector<int>& in, int length) {
  return tabulate<int>(in.size() / length,
                       [&](int run) { return sum_of(length, [&](int k) { return in[run * length + k]; }); });
}

std::vector<int> running_sums(const std::vector<int>& in, bool inclusive) {
  return tabulate<int>(in.size(), [&](int i) { return sum_of(i + inclusive, [&](int k) { return in[k]; }); });
}

std::vector<int> sorted(std::vector<int> values) {
  std::ranges::sort(values);
  return values;
}

template <typename T>
std::vector<int> counts_of(const std::vector<T>& values, int bins) {
  return tabulate<int>(bins, [&](int bin) { return std::ranges::count(values, bin); });
}

}  // namespace

TEST_CASE("tree_sum and tile_sums") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(12 * 128, 1000);
    const auto of_blocks = t.filled<int>(12), of_tiles = t.filled<int>(12 * 16);
    t.launch("tree_sum", {{12}, {128}, 128 * sizeof(int)}, t.upload(in), of_blocks);
    t.launch("tile_sums", {{12}, {128}}, t.upload(in), of_tiles);
    t.expect(of_blocks, sums_of_runs(in, 128));
    t.expect(of_tiles, sums_of_runs(in, 8));
  });
}

TEST_CASE("single_pass_sum") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(20 * 32, 1000);
    const auto total = t.filled<int>(1);
    t.launch("single_pass_sum", {{20}, {32}}, t.upload(in), t.filled<int>(20), total);
    t.expect(total, sums_of_runs(in, 20 * 32));
  });
}

TEST_CASE("locked_sum") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(2 * 40, 1000);
    const auto total = t.filled<int>(1);
    t.launch("locked_sum", {{2}, {40}}, t.upload(in), t.filled<int>(1), total);
    t.expect(total, sums_of_runs(in, 2 * 40));
  });
}

TEST_CASE("arg_max") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(256, 1 << 30);
    const auto best = t.filled<int>(2);
    t.launch("arg_max", {{4}, {64}}, t.upload(in), best);
    const auto highest = std::ranges::max_element(in);
    t.expect(best, {static_cast<int>(highest - in.begin()), *highest});
  });
}

TEST_CASE("doubling_scan and sweeping_scan") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(128, 1000);
    const auto out = t.filled<int>(128);
    t.launch("doubling_scan", {{1}, {128}}, t.upload(in), out);
    t.expect(out, running_sums(in, true));
    t.launch("sweeping_scan", {{1}, {64}}, t.upload(in), out);
    t.expect(out, running_sums(in, false));
  });
}

TEST_CASE("chained_scan") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(12 * 32, 1000);
    const auto out = t.filled<int>(12 * 32);
    t.launch("chained_scan", {{12}, {32}}, t.upload(in), out, t.filled<int>(1), t.filled(12, -1));
    t.expect(out, running_sums(in, true));
  });
}

TEST_CASE("histogram") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<uint8_t>(1999, 256);
    const auto bins = t.filled<int>(256);
    t.launch("histogram", {{3}, {96}}, t.upload(in), bins, 1999);
    t.expect(bins, counts_of(in, 256));
  });
}

TEST_CASE("count_by_key") {
  on_each_build("primitives", [](Trial& t) {
    const auto keys = t.random<int>(256, 11);
    const auto counts = t.filled<int>(11);
    t.launch("count_by_key", {{4}, {64}}, t.upload(keys), counts);
    t.expect(counts, counts_of(keys, 11));
  });
}

TEST_CASE("compact_odd") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(256, 1000);
    std::vector<int> odd = in;
    std::erase_if(odd, [](int value) { return value % 2 == 0; });
    const auto out = t.filled<int>(odd.size()), count = t.filled<int>(1);
    t.launch("compact_odd", {{4}, {64}}, t.upload(in), out, count);
    t.expect(count, {static_cast<int>(odd.size())});
    CHECK(sorted(t.download(out)) == sorted(odd));
  });
}

TEST_CASE("bitonic_sort and odd_even_sort") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(128, 1000);
    const auto first = t.upload(in), second = t.upload(in);
    t.launch("bitonic_sort", {{1}, {128}}, first);
    t.launch("odd_even_sort", {{1}, {64}}, second);
    t.expect(first, sorted(in));
    t.expect(second, sorted(in));
  });
}

TEST_CASE("warp_radix_sort") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(32, 1024);
    const auto data = t.upload(in);
    t.launch("warp_radix_sort", {{1}, {32}}, data, 10);
    t.expect(data, sorted(in));
  });
}

TEST_CASE("sort_rows") {
  on_each_build("primitives", [](Trial& t) {
    auto rows = t.random<int>(64 * 6, 100);
    const auto data = t.upload(rows);
    t.launch("sort_rows", {{1}, {64}}, data);
    for (auto row = rows.begin(); row != rows.end(); row += 6) std::sort(row, row + 6);
    t.expect(data, rows);
  });
}

TEST_CASE("merge") {
  on_each_build("primitives", [](Trial& t) {
    const auto all = t.random<int>(200, 300);
    const auto a = sorted({all.begin(), all.begin() + 100}), b = sorted({all.begin() + 100, all.end()});
    const auto out = t.filled<int>(200);
    t.launch("merge", {{2}, {50}}, t.upload(a), t.upload(b), out, 100);
    t.expect(out, sorted(all));
  });
}

TEST_CASE("hash_insert") {
  on_each_build("primitives", [](Trial& t) {
    const auto keys = t.random<int>(128, 500);
    const auto table = t.filled(151, -1);
    t.launch("hash_insert", {{2}, {64}}, t.upload(keys), table, 151);
    const std::set<int> distinct(keys.begin(), keys.end());
    std::vector<int> expected(distinct.begin(), distinct.end());
    expected.resize(151, -1);
    CHECK(sorted(t.download(table)) == sorted(expected));
  });
}

TEST_CASE("producer_consumer") {
  on_each_build("primitives", [](Trial& t) {
    const auto in = t.random<int>(5 * 32, 1000);
    const auto out = t.filled<int>(5 * 32);
    t.launch("producer_consumer", {{1}, {64}}, t.upload(in), out, 5);
    t.expect(out, tabulate<int>(5 * 32, [&](int i) { return in[i ^ 31]; }));
  });
}

TEST_CASE("cub_reduce, cub_scan and cub_sort") {
  on_each_build("library", [](Trial& t) {
    const auto in = t.random<int>(128, 1 << 20);
    const auto data = t.upload(in), total = t.filled<int>(1), sums = t.filled<int>(128);
    t.launch("cub_reduce", {{1}, {64}}, data, total);
    t.launch("cub_scan", {{1}, {64}}, data, sums);
    t.launch("cub_sort", {{1}, {64}}, data);
    t.expect(total, sums_of_runs(in, 128));
    t.expect(sums, running_sums(in, true));
    t.expect(data, sorted(in));
  });
}

}  // namespace warpstop::test
