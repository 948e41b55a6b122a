#include "report/fix/leftovers.h"

#include "base/json.h"
#include "base/text.h"
#include "report/check/wording.h"

namespace unspool {
namespace {

using Reason = Leftover::Reason;

struct Words {
  const char* name;
  std::string why;
  bool patch_can_help = true;
};

Words words_for(const Leftover& leftover) {
  switch (leftover.reason) {
    case Reason::nasm: return {"nasm", "NASM has no CFI directives"};
    case Reason::not_assembly:
      return {"inline-assembly",
              "a compiler writes its CFI, and does not look into inline assembly"};
    case Reason::not_from_directives:
      return {"fde-as-data", "its FDE is written as data, not with directives"};
    case Reason::exidx:
      return {"exidx",
              "its .ARM.exidx entry is wrong; `unspool check` says what .save, .vsave and .pad "
              "should give",
              false};
    case Reason::no_gap:
      return {"no-place",
              "a directive is needed inside a macro or an included file, which --edit PATH lets it "
              "change"};
    case Reason::macro_conflict:
      return {"macro-conflict",
              "a directive is needed inside a macro whose uses need different ones"};
    case Reason::no_rule:
      return {"no-rule",
              "from here no rule could give the caller's frame, so the stack is marked as ending",
              false};
    case Reason::not_followed:
      return {"not-followed",
              "it is not known how this code is entered, or its returns do not match its entry",
              false};
    case Reason::unproven:
      return {"unproven", fmt::format("it is unproven: {}", reason_for(leftover.cause)), false};
    case Reason::still_wrong:
      return {"still-wrong", "no directives were found that pass the check"};
    case Reason::skipped:
      return {
          "other-options",
          "this line seems to move the stack pointer, but these options leave it out; run `fix` "
          "again with options that assemble it",
          false};
    case Reason::unsaved:
      return {"unsaved",
              fmt::format("it changes {} without saving, so that is marked as undefined",
                          leftover.detail),
              false};
  }
  return {};
}

std::string describe(const Leftover& leftover, std::string_view level) {
  const Words words = words_for(leftover);
  return printable(fmt::format(
             "{}{}: {}: {}{}{}", leftover.file,
             leftover.line == 0 ? "" : fmt::format(":{}", leftover.line), level,
             leftover.function.empty() ? "" : leftover.function + ": ", words.why,
             words.patch_can_help ? "; `unspool patch` can repair the object instead" : "")) +
         '\n';
}

void write_leftovers(Json& json, const char* key, std::span<const Leftover> leftovers) {
  json.attributeArray(key, [&] {
    for (const Leftover& each : leftovers) {
      const Words words = words_for(each);
      json.object([&] {
        json.attribute("function", json_text(each.function));
        json.attribute("source_file", json_text(each.file));
        if (each.line != 0) json.attribute("source_line", each.line);
        json.attribute("cause", words.name);
        json.attribute("reason", json_text(words.why));
      });
    }
  });
}

}  // namespace

std::string as_text(const FixReport& report) {
  std::string text;
  for (const Leftover& each : report.remarks) text += describe(each, "note");
  for (const Leftover& each : report.left) text += describe(each, "left");
  if (report.fixed + report.left.size() == 0 || report.functions == 0) return text;
  return text + fmt::format("{}: {}: {} fixed, {} left\n", printable(report.source),
                            counted(report.functions, "function"), report.fixed,
                            report.left.size());
}

std::string as_json(const FixReport& report) {
  return json_line([&](Json& json) {
    json.attribute("file", json_text(report.source));
    json.attribute("functions", report.functions);
    json.attribute("fixed", report.fixed);
    write_leftovers(json, "left", report.left);
    write_leftovers(json, "notes", report.remarks);
  });
}

std::string as_json(const SourceText& edited, const std::string& directory) {
  return json_line([&](Json& json) {
    json.attribute("file", json_text(edited.path()));
    json.attribute("directory", json_text(directory));
    json.attribute("diff", json_text(edited.unified_diff(directory)));
  });
}

}  // namespace unspool
