// The four forms of a check's report.
#pragma once

#include "report/check/checked_file.h"
#include "report/sink.h"

namespace unspool {

struct TextStyle {
  enum class Detail : uint8_t {
    failures,  // only what fails the gate
    causes,    // one finding for each cause, unless the baseline has it
    all,
  };
  bool colour = false;
  Detail detail = Detail::causes;
};

std::string as_text(const CheckedFile& file, TextStyle style);
std::string as_text(const CheckRun& run, TextStyle style);  // the last lines

std::string as_json(const CheckedFile& file);

// One page that needs nothing else.
std::string as_html(std::span<const CheckedFile> files, const CheckRun& run);

// SARIF 2.1.0, which code-review tools show beside the source. It is written as the files come.
class SarifWriter {
 public:
  SarifWriter(Sink sink, bool has_baseline);

  void add(const CheckedFile& file);
  void finish(const CheckRun& run);

 private:
  struct Result;
  void write(const Result& result);

  Sink sink_;
  bool has_baseline_;
  bool is_first_result_ = true;
  std::string directory_;
};

}  // namespace unspool
