#include <cmath>

#include "tests/textbook/textbook.h"

namespace warpstop::test {

TEST_CASE("vector_add") {
  on_each_build("algebra", [](Trial& t) {
    const auto a = t.random<float>(400, 1000, 0.1), b = t.random<float>(400, 1000, -0.7);
    const auto sum = t.filled<float>(400);
    t.launch("vector_add", {{2}, {64}}, t.upload(a), t.upload(b), sum, 100);
    t.expect(sum, tabulate<float>(400, [&](int i) { return a[i] + b[i]; }));
  });
}

TEST_CASE("saxpy") {
  on_each_build("algebra", [](Trial& t) {
    const auto x = t.random<float>(1000, 1000, 0.1), y = t.random<float>(1000, 1000, 0.3);
    const auto out = t.upload(y);
    t.launch("saxpy", {{3}, {64}}, 1.7F, t.upload(x), out, 1000);
    t.expect(out, tabulate<float>(1000, [&](int i) { return 1.7 * x[i] + y[i]; }), 1e-6);
  });
}

TEST_CASE("to_half and half_axpy") {
  on_each_build("algebra", [](Trial& t) {
    const auto x = t.random<float>(128, 64, 0.25), y = t.random<float>(128, 64, -0.5);
    const auto half_x = t.filled<uint16_t>(128), half_y = t.filled<uint16_t>(128);
    const auto out = t.filled<float>(128);
    t.launch("to_half", {{1}, {128}}, t.upload(x), half_x);
    t.launch("to_half", {{1}, {128}}, t.upload(y), half_y);
    t.launch("half_axpy", {{1}, {64}}, 3.0F, half_x, half_y, out);
    t.expect(out, tabulate<float>(128, [&](int i) { return 3 * x[i] + y[i]; }));
  });
}

TEST_CASE("dot_product") {
  on_each_build("algebra", [](Trial& t) {
    const auto a = t.random<double>(777, 1000, 0.125), b = t.random<double>(777, 1000, 0.5);
    const auto total = t.filled<double>(1);
    t.launch("dot_product", {{3}, {64}}, t.upload(a), t.upload(b), total, 777);
    t.expect(total, {sum_of(777, [&](int i) { return a[i] * b[i]; })});
  });
}

TEST_CASE("matrix_vector") {
  on_each_build("algebra", [](Trial& t) {
    const auto a = t.random<float>(8 * 75, 100, 0.1), x = t.random<float>(75, 100, 0.1);
    const auto y = t.filled<float>(8);
    t.launch("matrix_vector", {{2}, {128}}, t.upload(a), t.upload(x), y, 75);
    const auto row = [&](int r) { return sum_of(75, [&](int k) { return a[r * 75 + k] * x[k]; }); };
    t.expect(y, tabulate<float>(8, row), 1e-5);
  });
}

TEST_CASE("naive_product and tiled_product") {
  on_each_build("algebra", [](Trial& t) {
    constexpr int n = 21;
    const auto a = t.random<float>(n * n, 100, 0.1), b = t.random<float>(n * n, 100, 0.1);
    const auto element = [&](int i) { return sum_of(n, [&](int k) { return a[i / n * n + k] * b[k * n + i % n]; }); };
    for (const char* kernel : {"naive_product", "tiled_product"}) {
      const auto c = t.filled<float>(n * n);
      t.launch(kernel, {{2, 2}, {16, 16}}, t.upload(a), t.upload(b), c, n);
      t.expect(c, tabulate<float>(n * n, element), 1e-5);
    }
  });
}

TEST_CASE("byte_product") {
  on_each_build("algebra", [](Trial& t) {
    const auto a = t.random<int8_t>(256, 128), b = t.random<int8_t>(256, 128, -1);
    const auto c = t.filled<int>(256);
    t.launch("byte_product", {{2, 2}, {8, 8}}, t.upload(a), t.upload(b), c, 16);
    const auto element = [&](int i) {
      return sum_of(16, [&](int k) { return a[i / 16 * 16 + k] * b[i % 16 * 16 + k]; });
    };
    t.expect(c, tabulate<int>(256, element));
  });
}

TEST_CASE("transpose") {
  on_each_build("algebra", [](Trial& t) {
    const auto in = t.random<float>(40 * 19, 10000);
    const auto out = t.filled<float>(40 * 19);
    t.launch("transpose", {{3, 2}, {16, 16}}, t.upload(in), out, 40, 19);
    t.expect(out, tabulate<float>(40 * 19, [&](int i) { return in[i % 19 * 40 + i / 19]; }));
  });
}

TEST_CASE("sparse_product") {
  on_each_build("algebra", [](Trial& t) {
    std::vector<int> starts{0};
    for (const int length : t.random<int>(64, 12)) starts.push_back(starts.back() + length);
    const auto columns = t.random<int16_t>(starts.back(), 50);
    const auto values = t.random<float>(starts.back(), 100), x = t.random<float>(50, 100, 0.5);
    const auto y = t.filled<float>(64);
    t.launch("sparse_product", {{1}, {64}}, t.upload(starts), t.upload(columns), t.upload(values), t.upload(x), y);
    t.expect(y, tabulate<float>(64, [&](int row) {
               return sum_of(starts[row + 1] - starts[row],
                             [&](int k) { return values[starts[row] + k] * x[columns[starts[row] + k]]; });
             }));
  });
}

TEST_CASE("cholesky") {
  on_each_build("algebra", [](Trial& t) {
    constexpr int n = 12;
    const auto noise = t.random<double>(n * n, 100, 0.01);
    const auto factor =
        tabulate<double>(n * n, [&](int i) { return i % n > i / n ? 0 : noise[i] + (i % n == i / n ? 3 : 1); });
    const auto square = t.upload(tabulate<double>(n * n, [&](int i) {
      return i % n > i / n ? 0 : sum_of(n, [&](int k) { return factor[i / n * n + k] * factor[i % n * n + k]; });
    }));
    t.launch("cholesky", {{1}, {n}}, square, n);
    t.expect(square, factor, 1e-12);
  });
}

TEST_CASE("softmax") {
  on_each_build("algebra", [](Trial& t) {
    const auto in = t.random<float>(3 * 50, 1000, 0.01);
    const auto out = t.filled<float>(3 * 50);
    t.launch("softmax", {{3}, {32}}, t.upload(in), out, 50);
    t.expect_near(out, tabulate<float>(3 * 50, [&](int i) {
                    return std::exp(in[i]) / sum_of(50, [&](int k) { return std::exp(in[i / 50 * 50 + k]); });
                  }));
  });
}

TEST_CASE("layer_norm") {
  on_each_build("algebra", [](Trial& t) {
    const auto in = t.random<float>(128, 1000, 0.125);
    const auto out = t.filled<float>(128);
    t.launch("layer_norm", {{2}, {64}}, t.upload(in), out);
    t.expect_near(out, tabulate<float>(128, [&](int i) {
                    const float* row = &in[i / 32 * 32];
                    const double mean = sum_of(32, [&](int k) { return row[k]; }) / 32;
                    return (in[i] - mean) /
                           std::sqrt(sum_of(32, [&](int k) { return std::pow(row[k] - mean, 2); }) / 32 + 1e-5);
                  }));
  });
}

TEST_CASE("gelu") {
  on_each_build("algebra", [](Trial& t) {
    const auto in = tabulate<float>(128, [](int i) { return (i - 64) / 16.0; });
    const auto out = t.filled<float>(128);
    t.launch("gelu", {{1}, {128}}, t.upload(in), out);
    t.expect_near(out, tabulate<float>(128, [&](int i) {
                    return 0.5 * in[i] * (1 + std::tanh(0.7978845608 * (in[i] + 0.044715 * std::pow(in[i], 3))));
                  }));
  });
}

}  // namespace warpstop::test
