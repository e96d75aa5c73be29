#include "runtime/api/api.h"

#include <cctype>
#include <cmath>
#include <cstdlib>

#include "support/exceptions.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::api {

std::vector<std::string> names_in(std::string_view list, char separator) {
  std::vector<std::string> names;
  while (!list.empty()) {
    std::string_view word = take_word(list);
    word = word.substr(0, word.find_last_not_of(",_") + 1).substr(separator != 0 ? 1 : 0);
    std::string& name = names.emplace_back();
    for (const unsigned char letter : word) {
      if (std::isupper(letter) != 0 && !name.empty()) name += separator;
      name += static_cast<char>(std::tolower(letter));
    }
  }
  return names;
}

std::string Location::text() const {
  if (kind == LocationKind::kRegex) return "rbreak " + printable(name);
  if (kind == LocationKind::kOffset) return fmt::format("{}+{:#x}", printable(name), number);
  return kind == LocationKind::kLine ? fmt::format("{}:{}", printable(name), number) : printable(name);
}

Location location_of(const Place& place) {
  if (place.line) return {LocationKind::kLine, place.path.value_or(""), *place.line};
  const size_t plus = place.pc.rfind("+0x");
  if (plus == std::string::npos) return {LocationKind::kOffset, place.pc};
  return {LocationKind::kOffset, place.pc.substr(0, plus), std::strtoll(&place.pc[plus + 1], nullptr, 16)};
}

bool is_kernel_pattern(std::string_view text) {
  if (text.find("operator") != std::string_view::npos) return false;
  return text.ends_with('*') || text.find_first_of("*?", 1) < text.find_first_of("<(");
}

std::pair<std::string_view, std::string_view> split_file(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon >= text.find('[') || text.substr(colon).starts_with("::")) return {"", text};
  return {trim(text.substr(0, colon)), trim(text.substr(colon + 1))};
}

std::string miss_text(const std::string& reason, const std::vector<std::string>& near) {
  return (reason.empty() ? "" : " " + reason) + did_you_mean(near);
}

Error bad_format(std::string_view letters) {
  return Error("Undefined output format \"{}\": use one letter of {}.", printable(letters), kFormatLetters);
}

Datum datum_of(double number) {
  if (std::isfinite(number)) return number;
  return std::string(std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
}

Failure Failure::from(const std::exception& error) {
  if (const auto* known = dynamic_cast<const Failure*>(&error)) return *known;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {ErrorKind::kOutOfMemory, "{}", message_of(error)};
  return {dynamic_cast<const Error*>(&error) != nullptr ? ErrorKind::kInvalid : ErrorKind::kInternal, "{}",
          message_of(error)};
}

bool is(const Request& request, Action action) {
  const auto* execute = request.as<Execute>();
  return execute != nullptr && execute->action == action;
}

bool is(const Event& event, BreakpointChange change) {
  const auto* changed = event.as<BreakpointChanged>();
  return changed != nullptr && changed->change == change;
}

}  // namespace warpstop::api
