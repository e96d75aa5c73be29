#pragma once

// The checks for NaNs and infinities that look beyond one operation: at products of matrices, and at stores.

#include <memory>

#include "instrumentation/rewrite/checks.h"
#include "instrumentation/sass/products.h"

namespace warpstop::rewrite {

struct ValueGraph;

struct ProductSite {
  KernelOffset offset = 0;  ///< the product's; or the next, if it is asynchronous
  sass::Product product;
  /// Before a warp's product, this holds in some lane if the product can go wrong, and the host must work it out. After
  /// an asynchronous one, it holds in the threads that have a bad result.
  Condition suspect;
};
CheckSites<ProductSite> find_products(KernelCode code, bool infinities);

/// A set of the kinds of value that are not finite.
using NonFinite = unsigned;
constexpr NonFinite kNan = 1, kPlusInfinity = 2, kMinusInfinity = 4, kInfinities = kPlusInfinity | kMinusInfinity;
/// Empty for a finite one.
NonFinite non_finite_kind(long double value);
/// Whether a NaN has the bits that arithmetic gives one. Few integers have them.
bool is_usual_nan(sass::FloatType type, uint64_t bits);

/// A float among the bytes of a load or a store.
struct FloatField {
  unsigned byte = 0;
  sass::FloatType type = sass::FloatType::kFloat;

  auto operator<=>(const FloatField&) const = default;
};

struct StoredFloat : FloatField {
  bool mixed = false;   ///< on some paths it is a mere copy, or may be an integer
  bool likely = false;  ///< on none, if shared memory gives what was stored there last
};

/// A store or an atomic that may take the result of float arithmetic to global memory.
struct FloatStore {
  AccessSite site;
  sass::Reg data;
  std::vector<StoredFloat> floats;
  /// It writes shared memory, in a kernel that has bulk stores. Those leave out what lies beyond a tensor's edge, and
  /// that may be made of zeros and of unwritten bytes. So only an overflow counts here.
  bool staged = false;

  NonFinite checked_kinds() const { return staged ? kInfinities : kNan | kInfinities; }
};

/// The threads whose values can flow into a store, besides the one that makes it.
enum class Reach : uint8_t { kThread, kWarp, kBlock };

/// The places from which a NaN or an infinity can flow into a StoredFloat.
struct Sources {
  struct Load {
    Reach reach = Reach::kThread;
    bool bounded = true;  ///< it always passes through a minimum or a maximum
    bool shared = false;  ///< it reads what an asynchronous copy may have brought
  };

  std::map<KernelOffset, Reach> operations;
  std::map<std::pair<KernelOffset, FloatField>, Load> loads;
  /// An instruction of each call of `pow`, which picks the NaN for a negative base where no check sees it.
  std::vector<KernelOffset> powers;
  // What the store may be meant to write,
  NonFinite constants = 0;  ///< because of a constant,
  NonFinite masks = 0;      ///< or because a mask or a bound may be loaded
  bool has_pole = false;  ///< a division, a root, a logarithm or a power may make one of an ordinary number, such as 0
  bool has_product = false;    ///< of matrices
  bool reads_uniform = false;  ///< a parameter or some other uniform value flows into it
};

/// A store has no type, so this works out how the values that a kernel stores are made.
class FloatFlow {
 public:
  /// `operations` are all of find_float_operations().
  FloatFlow(KernelCode code, const CheckSites<FloatSite>& operations);
  ~FloatFlow();

  const CheckSites<FloatStore>& stores() const { return stores_; }
  Sources sources_of(const FloatStore& store, const StoredFloat& stored) const;
  /// Null for an instruction that cannot hold a trap.
  const AccessSite* access_at(KernelOffset offset) const;

 private:
  void add_store(KernelOffset offset);
  void name_unchecked();

  KernelCode code_;
  std::unique_ptr<const ValueGraph> graph_;
  std::map<KernelOffset, size_t> operand_counts_;  ///< of the instructions that the graph has probed
  std::map<KernelOffset, AccessSite> accesses_;
  CheckSites<FloatStore> stores_;
};

/// Holds if a store writes one of the `wanted` kinds, which has an entry for each of its floats.
Condition stores_non_finite(const FloatStore& store, std::span<const NonFinite> wanted);
/// Holds if a load is about to get a NaN or an infinity in one of some fields.
Condition loads_non_finite(const AccessSite& load, std::span<const FloatField> fields, bool shared);
/// Whether the code or its constants may put an infinity into a uniform value, apart from the launch's parameters.
bool may_have_uniform_infinity(KernelCode code);
bool holds_infinity(ByteView words);

}  // namespace warpstop::rewrite
