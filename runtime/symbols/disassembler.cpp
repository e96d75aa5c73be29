#include "runtime/symbols/disassembler.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "instrumentation/sass/instruction.h"
#include "runtime/symbols/names.h"
#include "support/child_process.h"
#include "support/error.h"
#include "support/text.h"
#include "support/toolkit.h"
#include "support/words.h"

namespace warpstop::symbols {
namespace {

using Labels = std::map<std::string_view, uint32_t>;

/// The instructions and labels of one section of nvdisasm's output.
struct Listing {
  std::vector<std::string_view> instructions;
  Labels labels;
};

Listing read_listing(std::string_view output, std::string_view section_name) {
  Listing listing;
  bool inside = false;
  while (!output.empty()) {
    std::string_view line = trim(take_line(output));
    const auto offset = static_cast<uint32_t>(listing.instructions.size() * sass::kInstructionSize);
    const std::string_view first = take_word(line);
    if (first == ".section") inside = line.substr(0, line.find(',')) == section_name;
    if (inside && first.starts_with(".L") && first.ends_with(':'))
      listing.labels[first.substr(0, first.size() - 1)] = offset;
    if (inside && first == fmt::format("/*{:04x}*/", offset))
      listing.instructions.push_back(line.substr(0, line.find(';')));
  }
  return listing;
}

/// Labels become offsets from the start of the function, symbols get their C++ names, and spaces come singly.
std::string readable_instruction(std::string_view raw, const Labels& labels, uint32_t function_start) {
  std::string text;
  for (raw = trim(raw); !raw.empty();) text += fmt::format("{}{}", text.empty() ? "" : " ", take_word(raw));
  const size_t open = text.find("`("), close = text.find(')', open);
  if (close != std::string::npos) {
    const std::string name = text.substr(open + 2, close - open - 2);
    const auto label = labels.find(name);
    text.replace(open, close + 1 - open,
                 label == labels.end() ? fmt::format("<{}>", Name::of_symbol(name).qualified())
                                       : fmt::format("<+{:#x}>", label->second - function_start));
  }
  // A return address, in code that is not optimized: `32@lo((f + .L_x_0@srel))`.
  const size_t label_end = text.find("@srel))"), sum = text.find("(("), label = text.find(".L", sum);
  if (label_end != std::string::npos && label < label_end) {
    const auto found = labels.find(std::string_view(text).substr(label, label_end - label));
    if (found != labels.end()) text = fmt::format("{}(<+{:#x}>)", text.substr(0, sum), found->second - function_start);
  }
  return printable(text);
}

}  // namespace

std::string run_nvdisasm(ByteView cubin, std::vector<std::string> options) {
  const std::filesystem::path tool = find_tool("nvdisasm");
  if (tool.empty()) {
    throw Error("disassembling needs nvdisasm, from the CUDA toolkit: put it on the PATH, or set CUDA_HOME");
  }
  options.insert(options.begin(), tool);
  options.emplace_back("/proc/self/fd/0");
  // It gets no environment: the program's own may preload this library.
  return run_child({.command = std::move(options), .input = cubin}).text;
}

std::vector<std::string> DisassembledInstruction::registers() const {
  std::vector<std::string> names;
  const auto add = [&](std::string_view kind, unsigned number) {
    const std::string name = fmt::format("{}{}", kind, number);
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  const std::string_view operands = std::string_view(text).substr(0, text.find('<'));
  for (size_t at = 0; at < operands.size(); ++at) {
    if (at > 0 && std::string_view(" [-+!~|@,").find(operands[at - 1]) == std::string_view::npos) continue;
    for (const std::string_view kind : {"R", "P", "UR", "UP"}) {
      if (!operands.substr(at).starts_with(kind)) continue;
      unsigned number = 0;
      const auto [end, error] =
          std::from_chars(operands.data() + at + kind.size(), operands.data() + operands.size(), number);
      const std::string_view rest = operands.substr(end - operands.data());
      if (error != std::errc() || (!rest.empty() && std::isalpha(static_cast<unsigned char>(rest[0])) != 0)) continue;
      add(kind, number);
      if (rest.starts_with(".64")) add(kind, number + 1);
    }
  }
  return names;
}

const std::vector<DisassembledInstruction>& Disassembler::section(const std::shared_ptr<const cubin::Cubin>& cubin,
                                                                  uint32_t index) {
  std::erase_if(cache_, [](const auto& entry) { return entry.first.expired(); });
  Sections& sections = cache_[cubin];
  if (const auto known = sections.find(index); known != sections.end()) return known->second;

  const cubin::Symbol* first = cubin->function_at({index, 0});
  if (first == nullptr) throw Error("section {} of the cubin holds no function", index);
  const std::string output =
      run_nvdisasm(cubin->image(), {"-c", "-fun", std::to_string(first - cubin->symbols().data())});
  const cubin::Section& code = cubin->sections()[index];
  const Listing listing = read_listing(output, code.name);
  if (listing.instructions.size() != code.data.size() / sass::kInstructionSize) {
    const std::string_view complaint = trim(output).substr(0, trim(output).find('\n'));
    throw Error("nvdisasm cannot read this cubin: {}", printable(complaint.substr(0, 200)));
  }

  std::vector<DisassembledInstruction>& instructions = sections[index];
  cubin::CodeAddress address{index, 0};
  for (const std::string_view raw : listing.instructions) {
    const cubin::Symbol* function = cubin->function_at(address);
    instructions.push_back(
        {address, readable_instruction(raw, listing.labels, function == nullptr ? 0 : function->address().offset)});
    address.offset += sass::kInstructionSize;
  }
  return instructions;
}

}  // namespace warpstop::symbols
