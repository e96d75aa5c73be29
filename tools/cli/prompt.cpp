#include "tools/cli/prompt.h"

#include <histedit.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <queue>

#include "runtime/commands/render/text.h"
#include "runtime/protocol/messages.h"
#include "support/words.h"

namespace warpstop::cli {
namespace {

enum class Key : uint8_t { kByte, kCtrlC, kEnd };

/// One byte at a time, because the rest of standard input may be meant for the program.
Key read_input_byte(Debuggee& debuggee, char& byte, const std::function<void()>& after_events = {}) {
  while (true) {
    const Debuggee::Wakeup wakeup = debuggee.wait(STDIN_FILENO);
    if (after_events) after_events();
    if (wakeup == Debuggee::Wakeup::kCtrlC) return Key::kCtrlC;
    if (wakeup == Debuggee::Wakeup::kInput) return ::read(STDIN_FILENO, &byte, 1) == 1 ? Key::kByte : Key::kEnd;
  }
}

class PipedPrompt final : public Prompt {
 public:
  explicit PipedPrompt(Debuggee& debuggee) : debuggee_(debuggee) {}

  std::optional<std::string> read(bool) override {
    std::string text;
    for (bool at_end = false; ready_.empty() && !at_end;) {
      char byte = '\n';
      at_end = read_input_byte(debuggee_, byte) != Key::kByte;
      if (text.size() <= protocol::kLongestRequest) text += byte;  // a longer line is refused whatever it holds
      if (byte != '\n' || (trim(text).ends_with('\\') && !at_end)) continue;
      for (commands::ScriptLine& line : commands::parse_script(std::exchange(text, {})))
        ready_.push(std::move(line.text));
    }
    if (ready_.empty()) return std::nullopt;
    std::string line = std::move(ready_.front());
    ready_.pop();
    return line;
  }

 private:
  Debuggee& debuggee_;
  std::queue<std::string> ready_;  ///< one newline can end several commands, as when the others end in CR
};

class TerminalPrompt final : public Prompt {
 public:
  TerminalPrompt(Debuggee& debuggee, Printer& printer) : debuggee_(debuggee), printer_(printer) {
    std::setlocale(LC_CTYPE, "");
    if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");  // or accents could not be typed
    editor_ = el_init("warpstop", stdin, stdout, stderr);
    history(history_, &entry_, H_SETSIZE, 1000);
    history(history_, &entry_, H_SETUNIQUE, 1);
    if (const char* home = std::getenv("HOME")) history_file_ = fmt::format("{}/.warpstop_history", home);
    history(history_, &entry_, H_LOAD, history_file_.c_str());

    el_set(editor_, EL_CLIENTDATA, this);
    el_set(editor_, EL_EDITOR, "emacs");
    el_set(editor_, EL_HIST, history, history_);
    el_set(
        editor_, EL_PROMPT, +[](EditLine* editor) { return owner(editor).prompt_; });
    el_set(
        editor_, EL_GETCFN, +[](EditLine* editor, wchar_t* to) { return owner(editor).read_character(to); });
    el_set(
        editor_, EL_ADDFN, "complete", "", +[](EditLine* editor, int) { return owner(editor).complete(); });
    el_set(editor_, EL_BIND, "^I", "complete", nullptr);
    el_set(editor_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(editor_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_source(editor_, nullptr);
  }

  ~TerminalPrompt() override {
    el_end(editor_);
    history_end(history_);
  }

  std::optional<std::string> read(bool continues) override {
    prompt_ = prompt_text(continues);
    printer_.before_writing = [this] { hide(); };
    const char* typed = nullptr;
    do {
      int count = 0;
      cancelled_ = false;
      el_set(editor_, EL_PREP_TERM, 1);  // before the prompt shows, or a quick Tab or Ctrl-D would be lost
      typed = el_gets(editor_, &count);
      if (cancelled_ && debuggee_.drop_block()) {  // as in gdb, and none of its lines has run
        std::puts("\nQuit");
        printer_.before_writing = nullptr;
        return "";
      }
      if (typed == nullptr) std::puts(cancelled_ ? "\nQuit" : "quit");
    } while (cancelled_ || (typed != nullptr && trim(typed).starts_with('#')));
    printer_.before_writing = nullptr;
    if (typed == nullptr) return std::nullopt;

    std::string line(trim(typed));
    if (!line.empty()) {
      history(history_, &entry_, H_ENTER, line.c_str());
      history(history_, &entry_, H_SAVE, history_file_.c_str());
    }
    return line;
  }

 private:
  static TerminalPrompt& owner(EditLine* editor) {
    void* prompt = nullptr;
    el_get(editor, EL_CLIENTDATA, &prompt);
    return *static_cast<TerminalPrompt*>(prompt);
  }

  void hide() {
    if (!std::exchange(hidden_, true)) std::fputs("\r\033[K", stdout);
  }

  void show() {
    if (std::exchange(hidden_, false)) el_set(editor_, EL_REFRESH);
  }

  /// As libedit wants it: 1 for a character, 0 at the end.
  int read_character(wchar_t* character) {
    for (std::mbstate_t state{};;) {
      char byte = 0;
      const Key key = read_input_byte(debuggee_, byte, [this] { show(); });
      cancelled_ = key == Key::kCtrlC;
      if (key != Key::kByte) return -1;
      const size_t length = std::mbrtowc(character, &byte, 1, &state);
      if (length <= 1) return 1;
      if (length == static_cast<size_t>(-1)) state = {};
    }
  }

  unsigned char complete() {
    const LineInfo* info = el_line(editor_);
    const std::string typed(info->buffer, info->cursor);
    std::vector<std::string> lines = debuggee_.dialogue().complete(typed, debuggee_.call);
    std::erase_if(lines, [&](const std::string& line) { return !line.starts_with(typed); });
    if (lines.empty()) return CC_REFRESH_BEEP;

    // They are sorted, so what the first and the last share, all share.
    const std::string& first = lines.front();
    std::string shared(first.begin(), std::ranges::mismatch(first, lines.back()).in1);
    if (lines.size() == 1 && !shared.ends_with(':')) shared += ' ';
    if (shared.size() > typed.size()) {
      el_insertstr(editor_, shared.c_str() + typed.size());
      return CC_REFRESH;
    }
    list(lines, typed.size() - last_word(typed).size());
    return CC_REDISPLAY;
  }

  static void list(const std::vector<std::string>& lines, size_t word_start) {
    constexpr size_t kMostListed = 200, kColumns = 4;
    std::vector<std::vector<std::string>> rows;
    for (size_t at = 0; at < std::min(lines.size(), kMostListed); ++at) {
      if (at % kColumns == 0) rows.emplace_back();
      rows.back().push_back(lines[at].substr(word_start));
    }
    fmt::print("\n{}", commands::columns(rows));
    if (lines.size() > kMostListed) fmt::print("and {} more\n", lines.size() - kMostListed);
  }

  Debuggee& debuggee_;
  Printer& printer_;
  EditLine* editor_ = nullptr;
  History* history_ = history_init();
  HistEvent entry_{};
  std::string history_file_;
  const char* prompt_ = "";
  bool hidden_ = false, cancelled_ = false;
};

}  // namespace

std::unique_ptr<Prompt> open_prompt(Debuggee& debuggee, Printer& printer, bool json) {
  if (json || isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return std::make_unique<PipedPrompt>(debuggee);
  return std::make_unique<TerminalPrompt>(debuggee, printer);
}

}  // namespace warpstop::cli
