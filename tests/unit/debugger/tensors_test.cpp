#include "runtime/host/tensors.h"

#include <doctest/doctest.h>

namespace warpstop::host {

TEST_CASE("tensors that were never freed go with their segment") {
  TensorTable table;
  table.add_segment({0x10000, 0x2000});
  REQUIRE(table.add({0x10000, 0x100}, {}));
  REQUIRE(table.add({0x11000, 0x100}, {}));
  table.remove_segment({0x10000, 0x1000});
  table.add_segment({0x10000, 0x1000});
  const std::vector<Tensor> left = table.at(table.version()).value_or(TensorTable::View()).tensors;
  REQUIRE(left.size() == 1);
  CHECK(left[0].range.start == 0x11000);
}

}  // namespace warpstop::host
