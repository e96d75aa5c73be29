#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/textbook/textbook.h"

namespace warpstop::test {

TEST_CASE("convolve") {
  on_each_build("science", [](Trial& t) {
    const auto in = t.random<float>(192, 100), filter = t.random<float>(5, 16, 0.25);
    const auto out = t.filled<float>(192);
    t.device().write(t.module().variable("filter").value().start, std::as_bytes(std::span(filter)));
    t.launch("convolve", {{3}, {64}}, t.upload(in), out, 192);
    t.expect(out, tabulate<float>(192, [&](int i) {
               return sum_of(5, [&](int k) { return i + k < 2 || i + k >= 194 ? 0 : filter[k] * in[i + k - 2]; });
             }));
  });
}

TEST_CASE("heat_step") {
  on_each_build("science", [](Trial& t) {
    const auto in = t.random<double>(512, 1000);
    const auto out = t.upload(in);
    t.launch("heat_step", {{2, 2, 2}, {4, 4, 4}}, t.upload(in), out, 8);
    t.expect(out, tabulate<double>(512, [&](int i) {
               double flow = 0;
               for (const int stride : {1, 8, 64}) {
                 if (i / stride % 8 == 0 || i / stride % 8 == 7) return in[i];
               }
               for (const int stride : {1, 8, 64}) flow += in[i - stride] + in[i + stride] - 2 * in[i];
               return in[i] + flow / 8;
             }));
  });
}

TEST_CASE("grayscale") {
  on_each_build("science", [](Trial& t) {
    const auto in = t.random<uint8_t>(4 * 128, 256);
    const auto out = t.filled<uint8_t>(128);
    t.launch("grayscale", {{2}, {64}}, t.upload(in), out);
    t.expect(out,
             tabulate<uint8_t>(128, [&](int i) { return (2 * in[4 * i] + 5 * in[4 * i + 1] + in[4 * i + 2]) >> 3; }));
  });
}

TEST_CASE("sobel") {
  on_each_build("science", [](Trial& t) {
    const auto in = t.random<uint8_t>(256, 256);
    const auto out = t.filled<uint8_t>(256);
    t.launch("sobel", {{2, 2}, {8, 8}}, t.upload(in), out, 16);
    t.expect(out, tabulate<uint8_t>(256, [&](int i) {
               int across = 0, down = 0;
               for (int k = 0; k < 9; ++k) {
                 const int dx = k % 3 - 1, dy = k / 3 - 1;
                 const int pixel = in[std::clamp(i / 16 + dy, 0, 15) * 16 + std::clamp(i % 16 + dx, 0, 15)];
                 across += dx * (2 - std::abs(dy)) * pixel;
                 down += dy * (2 - std::abs(dx)) * pixel;
               }
               return std::min(255, (std::abs(across) + std::abs(down)) / 4);
             }));
  });
}

TEST_CASE("life") {
  on_each_build("science", [](Trial& t) {
    const auto in = t.random<uint8_t>(144, 2);
    const auto out = t.filled<uint8_t>(144);
    t.launch("life", {{2, 2}, {6, 6}}, t.upload(in), out, 12);
    t.expect(out, tabulate<uint8_t>(144, [&](int i) {
               const double neighbours = sum_of(
                   9, [&](int k) { return k == 4 ? 0 : in[(i / 12 + k / 3 + 11) % 12 * 12 + (i + k % 3 + 11) % 12]; });
               return neighbours == 3 || (neighbours == 2 && in[i] != 0);
             }));
  });
}

TEST_CASE("mandelbrot") {
  on_each_build("science", [](Trial& t) {
    const auto steps = t.filled<int>(256);
    t.launch("mandelbrot", {{2, 2}, {8, 8}}, steps, 16);
    t.expect(steps, tabulate<int>(256, [](int i) {
               const int column = i % 16, row = i / 16;
               const float cx = 3.0F * column / 16 - 2, cy = 3.0F * row / 16 - 1.5F;
               int step = 0;
               for (float x = 0, y = 0; step < 40 && std::fma(x, x, y * y) < 4; ++step) {
                 std::tie(x, y) = std::pair(std::fma(x, x, std::fma(-y, y, cx)), std::fma(2 * x, y, cy));
               }
               return step;
             }));
  });
}

TEST_CASE("n_body") {
  on_each_build("science", [](Trial& t) {
    const auto bodies = t.random<float>(4 * 64, 100, 0.125);
    const auto out = t.filled<float>(3 * 64);
    t.launch("n_body", {{2}, {32}, 32 * 16}, t.upload(bodies), out, 64);
    t.expect_near(out, tabulate<float>(3 * 64, [&](int i) {
                    return sum_of(64, [&](int other) {
                      const auto apart = [&](int axis) { return bodies[4 * other + axis] - bodies[i / 3 * 4 + axis]; };
                      const double squared = sum_of(3, [&](int axis) { return apart(axis) * apart(axis); }) + 0.25;
                      return apart(i % 3) * bodies[4 * other + 3] / std::pow(squared, 1.5);
                    });
                  }));
  });
}

TEST_CASE("black_scholes") {
  on_each_build("science", [](Trial& t) {
    const auto prices = tabulate<float>(64, [](int i) { return 80 + i; });
    const auto calls = t.filled<float>(64);
    t.launch("black_scholes", {{1}, {64}}, t.upload(prices), calls, 100.0F, 0.03125F, 0.25F);
    t.expect_near(calls, tabulate<float>(64, [&](int i) {
                    const auto normal = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
                    const double d = (std::log(prices[i] / 100.0) + 0.03125) / 0.25 + 0.125;
                    return prices[i] * normal(d) - 100 * std::exp(-0.03125) * normal(d - 0.25);
                  }));
  });
}

TEST_CASE("fft") {
  on_each_build("science", [](Trial& t) {
    const auto in = t.random<float>(128, 100, 0.001);
    const auto out = t.filled<float>(128);
    t.launch("fft", {{1}, {32}}, t.upload(in), out);
    const auto term = [&](int i, int k) {
      const int frequency = i / 2;
      const double angle = -2 * std::numbers::pi * frequency * k / 64, c = std::cos(angle), s = std::sin(angle);
      return i % 2 == 0 ? in[2 * k] * c - in[2 * k + 1] * s : in[2 * k] * s + in[2 * k + 1] * c;
    };
    t.expect(out, tabulate<float>(128, [&](int i) { return sum_of(64, [&](int k) { return term(i, k); }); }), 1e-4);
  });
}

TEST_CASE("monte_carlo_pi") {
  on_each_build("science", [](Trial& t) {
    const auto inside = t.filled<int>(1);
    t.launch("monte_carlo_pi", {{2}, {64}}, inside, 25);
    int hits = 0;
    for (uint64_t thread = 0; thread < 128; ++thread) {
      for (uint64_t i = 0, state = thread; i < 25; ++i) {
        state = state * 6364136223846793005 + 1442695040888963407;
        hits += std::hypot(state >> 48, state >> 32 & 0xffff) < 65536;
      }
    }
    t.expect(inside, {hits});
  });
}

TEST_CASE("nearest_centre") {
  on_each_build("science", [](Trial& t) {
    const auto points = t.random<float>(2 * 96, 1000), centres = t.random<float>(2 * 5, 1000);
    const auto labels = t.filled<int>(96);
    t.launch("nearest_centre", {{1}, {96}}, t.upload(points), t.upload(centres), labels, 5);
    t.expect(labels, tabulate<int>(96, [&](int i) {
               const auto distances = tabulate<double>(5, [&](int k) {
                 return std::hypot(points[2 * i] - centres[2 * k], points[2 * i + 1] - centres[2 * k + 1]);
               });
               return std::ranges::min_element(distances) - distances.begin();
             }));
  });
}

TEST_CASE("floyd_warshall") {
  on_each_build("science", [](Trial& t) {
    auto expected = t.random<int>(144, 1000);
    const auto distances = t.upload(expected);
    for (int via = 0; via < 12; ++via) {
      t.launch("floyd_warshall", {{1, 3}, {12, 4}}, distances, 12, via);
      for (int i = 0; i < 144; ++i)
        expected[i] = std::min(expected[i], expected[i / 12 * 12 + via] + expected[via * 12 + i % 12]);
    }
    t.expect(distances, expected);
  });
}

TEST_CASE("breadth_first") {
  on_each_build("science", [](Trial& t) {
    const auto edges = t.random<int>(2 * 100, 100);
    auto expected = tabulate<int>(100, [](int vertex) { return vertex == 0 ? 0 : -1; });
    const auto levels = t.upload(expected);
    t.launch("breadth_first", {{1}, {100}}, t.upload(edges), levels);
    for (int level = 0; level < 100; ++level) {
      for (int edge = 0; edge < 2 * 100; ++edge) {
        if (expected[edge / 2] == level && expected[edges[edge]] < 0) expected[edges[edge]] = level + 1;
      }
    }
    t.expect(levels, expected);
  });
}

TEST_CASE("edit_distance") {
  on_each_build("science", [](Trial& t) {
    const auto a = t.random<char>(32, 4), b = t.random<char>(32, 4);
    const auto distance = t.filled<int>(1);
    t.launch("edit_distance", {{1}, {32}}, t.upload(a), t.upload(b), distance);
    auto above = tabulate<int>(33, [](int column) { return column; });
    for (const char letter : a) {
      std::vector<int> row{above[0] + 1};
      for (int k = 0; k < 32; ++k) row.push_back(std::min({above[k] + (letter != b[k]), above[k + 1] + 1, row[k] + 1}));
      above = row;
    }
    t.expect(distance, {above.back()});
  });
}

TEST_CASE("power_modulo") {
  on_each_build("science", [](Trial& t) {
    constexpr uint64_t kExponent = 77, kModulus = 4294967291;
    const auto bases = t.random<uint64_t>(64, kModulus);
    const auto out = t.filled<uint64_t>(64);
    t.launch("power_modulo", {{1}, {64}}, t.upload(bases), out, kExponent, kModulus);
    t.expect(out, tabulate<uint64_t>(64, [&](int i) {
               uint64_t power = 1;
               for (uint64_t k = 0; k < kExponent; ++k) power = power * bases[i] % kModulus;
               return power;
             }));
  });
}

}  // namespace warpstop::test
