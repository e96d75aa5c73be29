#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>

namespace {

bool checked_nothing = false;

/// By itself, doctest passes a run whose cases were all skipped or filtered out.
struct EmptyRunListener : doctest::IReporter {
  explicit EmptyRunListener(const doctest::ContextOptions& /*options*/) {}

  void test_run_end(const doctest::TestRunStats& counts) override { checked_nothing = counts.numAsserts == 0; }

  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_case_start(const doctest::TestCaseData&) override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_end(const doctest::CurrentTestCaseStats&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData&) override {}
  void log_message(const doctest::MessageData&) override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}
};

}  // namespace

REGISTER_LISTENER("empty runs", 1, EmptyRunListener);

int main(int count, char** words) {
  const int status = doctest::Context(count, words).run();
  if (checked_nothing) std::puts("nothing was checked: every case was skipped, or none was selected");
  return checked_nothing ? 1 : status;
}
