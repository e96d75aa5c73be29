#include "runtime/preempt/shadow_store.h"

#include <algorithm>
#include <cstring>

#include "support/build_id.h"
#include "support/error.h"

namespace warpstop::preempt {
namespace {

// Structs are taken apart by structured bindings, so this file does not compile until it knows of a new member.

template <typename T>
concept HasNoPadding = std::has_unique_object_representations_v<T>;

/// Lays values out so that different ones give different bytes.
class Packer {
 public:
  template <typename... Values>
  void add(const Values&... values) {
    (add_one(values), ...);
  }
  const Bytes& bytes() const { return bytes_; }

 private:
  template <typename T>
  void add_one(const T& value) {
    if constexpr (std::ranges::contiguous_range<T> &&
                  requires { requires HasNoPadding<std::ranges::range_value_t<T>>; }) {
      add_one(value.size());
      append(bytes_, std::as_bytes(std::span(value)));
    } else if constexpr (std::ranges::range<T>) {
      add_one(value.size());
      for (const auto& element : value) add_one(element);
    } else {
      static_assert(HasNoPadding<T>);
      append(bytes_, bytes_of(value));
    }
  }
  template <typename First, typename Second>
  void add_one(const std::pair<First, Second>& pair) {
    add(pair.first, pair.second);
  }
  template <typename T>
  void add_one(const std::optional<T>& value) {
    add_one(value.has_value());
    if (value) add_one(*value);
  }
  void add_one(const rewrite::ResumePoint& point) {
    const auto& [offset, mode] = point;
    add(offset, mode);
  }
  void add_one(const rewrite::Condition& condition) {
    const auto& [operation, value, operands, type, space, reason] = condition;
    add(operation, value, operands, type, space, reason);
  }
  void add_one(const rewrite::Trap& trap) {
    const auto& [address, condition, filtered] = trap;
    add(address, condition, filtered);
  }
  void add_one(const rewrite::Variant& variant) {
    const auto& [no_spares, keep_occupancy, stack_top] = variant;
    add(no_spares, keep_occupancy, stack_top);
  }
  void add_one(const LaunchShape& shape) {
    const auto& [grid, block, dynamic_shared, cluster, cooperative, explicit_cluster] = shape;
    add(grid, block, dynamic_shared, cluster, cooperative, explicit_cluster);
  }
  void add_one(const rewrite::LinkedKernel::PointerTarget& target) { add(target.address, target.offset); }

  Bytes bytes_;
};

/// Reads what a Packer wrote of a shadow.
class Unpacker {
 public:
  explicit Unpacker(ByteView bytes) : reader_(bytes, "stored shadow") {}

  template <typename... Values>
  void take(Values&... values) {
    (take_one(values), ...);
  }

 private:
  template <HasNoPadding T>
  void take_one(T& value) {
    value = reader_.read<T>();
  }
  template <HasNoPadding T>
  void take_one(std::vector<T>& values) {
    const ByteView bytes = reader_.take(reader_.read<size_t>() * sizeof(T));
    values.resize(bytes.size() / sizeof(T));
    std::copy_n(bytes.data(), bytes.size(), reinterpret_cast<std::byte*>(values.data()));
  }
  template <typename Key, typename T>
  void take_one(std::map<Key, T>& values) {
    for (auto left = reader_.read<size_t>(); left > 0; --left) {
      std::pair<Key, T> each;
      take(each.first, each.second);
      values.insert(values.end(), each);
    }
  }
  template <typename T>
  void take_one(std::optional<T>& value) {
    if (reader_.read<uint8_t>() != 0) take_one(value.emplace());
  }
  void take_one(rewrite::ResumePoint& point) { take(point.offset, point.mode); }

  ByteReader reader_;
};

template <typename Shadow, typename Visit>
void with_members(Shadow& shadow, const Visit& visit) {
  auto& [image, resume_stubs, resume_table, displaced, trampoline_sites] = shadow;
  visit(image, resume_stubs, resume_table, displaced, trampoline_sites);
}

bool holds_constant_window(const rewrite::Condition& condition) {
  using rewrite::Condition;
  const bool has_space =
      condition.operation == Condition::Operation::kLoad || condition.operation == Condition::Operation::kWindow;
  const bool may_be_constant =
      condition.space == Condition::Space::kGeneric || condition.space == Condition::Space::kConstant;
  return (has_space && may_be_constant) || std::ranges::any_of(condition.operands, holds_constant_window);
}

/// Linking depends on the cubin, the kernel and the addresses. This adds the addresses that generated code can hold.
void add_addresses(Packer& key, const rewrite::LinkedKernel& linked, std::span<const rewrite::Trap> traps) {
  key.add(linked.code, linked.pointer_targets);
  // The window lies elsewhere in each process, so a shadow that has it is of use to no other.
  const auto holds_window = [](const auto& trap) { return trap.condition && holds_constant_window(*trap.condition); };
  key.add(std::ranges::any_of(traps, holds_window) ? linked.constant_window : 0);
  for (const auto& [number, bank] : linked.banks) key.add(number, bank.data.size());
}

/// All other addresses are in the constant banks, which a shadow has as they were linked.
void put_banks(const rewrite::LinkedKernel& linked, Bytes& image) {
  const std::shared_ptr<const cubin::Cubin> parsed = cubin::Cubin::parse(image);
  for (const cubin::Section& section : parsed->sections()) {
    const std::optional<unsigned> number = section.constant_bank();
    if (!number) continue;
    const auto bank = linked.banks.find(*number);
    if (bank == linked.banks.end() || bank->second.data.size() != section.data.size()) throw Error("its banks differ");
    std::copy_n(bank->second.data.data(), section.data.size(), image.data() + section.header.sh_offset);
  }
}

std::optional<rewrite::Shadow> find_shadow(const DiskCache& disk, const Digest& key,
                                           const rewrite::LinkedKernel& linked) {
  try {
    const std::optional<Bytes> stored = disk.find(key);
    if (!stored) return std::nullopt;
    rewrite::Shadow shadow;
    with_members(shadow, [&](auto&... members) { Unpacker(*stored).take(members...); });
    put_banks(linked, shadow.image);
    return shadow;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

void store_shadow(const DiskCache& disk, const Digest& key, const rewrite::Shadow& shadow) {
  try {
    Packer value;
    with_members(shadow, [&](const auto&... members) { value.add(members...); });
    disk.store(key, value.bytes());
  } catch (const std::bad_alloc&) {
    // The launch can do without.
  }
}

}  // namespace

std::shared_ptr<ShadowStore> ShadowStore::open(const std::filesystem::path& cache_folder) {
  Bytes build = own_build_id();
  if (cache_folder.empty() || build.empty()) return nullptr;
  return std::make_shared<ShadowStore>(DiskCache(cache_folder / "shadows"), std::move(build));
}

Digest ShadowStore::digest_of_cubin(const std::shared_ptr<const cubin::Cubin>& cubin) {
  if (const auto known = cubin_digests_.find(cubin); known != cubin_digests_.end()) return known->second;
  std::erase_if(cubin_digests_, [](const auto& each) { return each.first.expired(); });
  return cubin_digests_[cubin] = digest_of(cubin->image());
}

rewrite::Shadow ShadowStore::shadow(const rewrite::ShadowSpec& spec, std::span<const rewrite::Trap> traps,
                                    const rewrite::Variant& variant) {
  const auto& [linked, analysis, shape, slot] = spec;  // the analysis follows from the linked kernel
  Packer inputs;
  inputs.add(build_, digest_of_cubin(linked.cubin), linked.kernel.name, shape, slot, traps, variant);
  add_addresses(inputs, linked, traps);
  const Digest key = digest_of(inputs.bytes());

  if (std::optional<rewrite::Shadow> known = find_shadow(disk_, key, linked)) {
    ++found_;
    return std::move(*known);
  }
  rewrite::Shadow made = rewrite::make_shadow(spec, traps, {}, variant);
  store_shadow(disk_, key, made);
  return made;
}

}  // namespace warpstop::preempt
