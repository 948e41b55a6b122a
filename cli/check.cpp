#include "cli/inputs.h"
#include "cli/output.h"
#include "emulator/check.h"
namespace unspool::cli {
Command check_command() {
  auto in = std::make_shared<std::vector<std::string>>();
  return {.name="check", .summary="", .example="", .options=std::vector<Option>{{"INPUT", in.get(), ""}},
   .run=[in](const std::string&){ return for_each_input(*in, [&](const File& f){ Binary b(f); auto r=check(b);
     std::string t=fmt::format("S {} f={} p={} w={} u={} n={}\n", f.path,r.summary.functions,r.summary.proved,r.summary.wrong,r.summary.unproven,r.summary.no_cfi);
     for (auto& x: r.faults) { auto& g=x.first; auto* s=b.function_at(g.range.begin);
       t+=fmt::format("{} {} {} {:x} {:x} {:x} {}", name_of(x.verdict()), name_of(g.cause), f.path, x.function.begin, g.range.begin,g.range.end, s?s->name.substr(0,50):"-");
       if (g.reg!=kNoRegister) t+=fmt::format(" {} {} {} {}", b.arch().name_of(g.reg), to_string(b.arch(),g.stated,g.reg), to_string(b.arch(),g.actual.rule_for(g.reg),g.reg), g.at_call?"CALL":"");
       t+="\n"; }
     return Outcome{t};});}};
}
}
