// Managed frames: a real Node.js, and corpus/stacks/ark.c.
#include "tests/support/stacks.h"
#include "walker/managed/layout.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

const std::string kScript = source_path("corpus/stacks/round_trips.js");

class Node : public WithPerf {
 protected:
  static Unwound main_thread(const std::string& options) {
    record(fmt::format("--call-graph dwarf,32768 node {} {} 1000", options, kScript));
    Unwound unwound = unwind("perf.data");
    must_run(fmt::format("rm -f /tmp/perf-{}.map", unwound.stacks.at(0).pid));
    std::erase_if(unwound.stacks, [](const SeenStack& stack) { return stack.pid != stack.tid; });
    fmt::print("figure: node {}: {:.2f}% of {} samples reach the root\n", options,
               100 * unwound.share_at_root(), unwound.stacks.size());
    EXPECT_GE(unwound.share_at_root(), 0.95) << unwound.messages;

    // The script's callbacks are two entries from C++ below its top level, and three in all.
    EXPECT_GT(unwound.count([](auto& stack) {
      return std::ranges::count(stack.frames, "boundary", &SeenFrame::kind) >= 5;
    }),
              50);
    for (const SeenStack& stack : unwound.stacks) {
      for (const SeenFrame& frame : stack.frames) {
        EXPECT_TRUE(!frame.function.starts_with("v8::internal::") || frame.kind == "native");
        EXPECT_TRUE(frame.kind != "compiled" || frame.module.empty());
      }
    }
    return unwound;
  }

  static size_t count_kind(const Unwound& unwound, std::string_view kind) {
    return unwound.count([&](auto& stack) { return stack.has(&SeenFrame::kind, kind); });
  }
};

TEST_F(Node, WithItsJitHasCompiledFramesNamedByThePerfMap) {
  const Unwound unwound = main_thread("--perf-basic-prof");
  EXPECT_GT(count_kind(unwound, "compiled"), 200);
  EXPECT_GT(unwound.count([](const SeenStack& stack) {
    return std::ranges::any_of(stack.frames,
                               [](auto& frame) { return frame.function.contains("*fibonacci"); });
  }),
            10);
}

TEST_F(Node, WithoutItsJitHasInterpretedFramesAndNoCompiledOnes) {
  const Unwound unwound = main_thread("--jitless");
  EXPECT_EQ(count_kind(unwound, "compiled"), 0);
  EXPECT_GT(count_kind(unwound, "interpreted"), unwound.stacks.size() / 2);
}

TEST(NodeCore, NamesInterpretedFramesFromTheHeap) {
  must_run(fmt::format(
      "gdb -nx -batch -readnever -ex run -ex 'gcore core' --args node --jitless {} 9999 abort",
      kScript));
  const SeenStack stack = unwind("core").stacks.at(0);
  std::vector<std::string> names;
  for (const SeenFrame& frame : stack.frames) {
    if (frame.kind != "interpreted") continue;
    names.push_back(frame.function);
    EXPECT_LT(frame.bytecode_offset.value_or(-1), 4096);
    EXPECT_TRUE(frame.managed_method && frame.bytecode_offset);
  }
  EXPECT_THAT(llvm::join(names, " "), testing::MatchesRegex("revive work .* runInContext .*"));
  EXPECT_EQ(stack.end, "root");
}

class Ark : public OnTarget {
 protected:
  // "kind", "kind:name" or "kind:name+offset" for each frame.
  static std::string walk(const std::string& layout, const std::string& end) {
    const SeenStack stack = unwind("core --runtime " + layout).stacks.at(0);
    EXPECT_EQ(stack.end, end);
    std::vector<std::string> frames;
    for (const SeenFrame& frame : stack.frames) {
      const bool is_named = frame.kind != "boundary" && !frame.function.empty();
      frames.push_back(
          fmt::format("{:.1}{}{}", frame.kind, is_named ? ":" + frame.function : "",
                      frame.bytecode_offset ? fmt::format("+{}", *frame.bytecode_offset) : ""));
    }
    return llvm::join(frames, " ");
  }

  static void crash(const std::string& flags, const std::string& argument) {
    build(GetParam(), "ark.c ark_bridges.S", "-static -o ark " + flags);
    crash_under_qemu(GetParam(), "./ark " + argument);
    write_file("named", "include ark\nlet method_name = [method + 2 * word]\n");
  }

  static constexpr std::string_view kChain =
      "n:crash c:ten b b c:nine b i:eight+3 b b c:seven b i:six+1 b c:five b c:four c:three b "
      "i:two+0 i:one+2";
};

TEST_P(Ark, ACoreIsWalkedThroughAllThreeBoundaries) {
  crash("", "");
  EXPECT_THAT(walk("ark", "root"),
              testing::MatchesRegex(
                  "n:crash c b b c b i[^ ]*3 b b c b i[^ ]*1 b c[^ ]* b c[^ ]* c b i[^ ]*0 i.2"));
  EXPECT_EQ(walk("named", "root"), kChain);
}

TEST_P(Ark, AnOlderVersionHasItsOwnLayout) {
  crash("-DBEFORE_2026", "");
  write_file("old", "let method_name = [method + 2 * word]\ninclude ark-2025\n");
  EXPECT_EQ(walk("old", "root"), kChain);
}

TEST_P(Ark, ALayoutCanSayWhereTheInterpreterKeepsItsFrame) {
  crash("", "six");
  write_file("own",
             read_file("named") +
                 "code interpreter function interpret\nlet interpreter_frame = [&current_frame]");
  EXPECT_EQ(walk("own", "root"), "n:crash i:six+0 b c:five b c:four c:three b i:two+0 i:one+2");
}

TEST_P(Ark, DamageEndsTheStackWithoutInventingAFrame) {
  for (const std::string damage : {"cycle", "wild", "tag"}) {
    crash("", damage);
    EXPECT_EQ(walk("named", "corrupt-stack"),
              damage == "tag" ? kChain.substr(0, kChain.rfind(' ')) : kChain)
        << damage;
  }
}

INSTANTIATE_TEST_SUITE_P(Slots, Ark, testing::Values(target("x86_64"), target("i386")),
                         target_name);

std::string complaint_about(const std::string& text) try {
  parse_layout({"layout", bytes_of(text), nullptr});
  return "";
} catch (const Error& error) {
  return error.what();
}

TEST(Layout, AMistakeGetsItsLineAndCause) {
  for (const auto& [text, message] : std::initializer_list<std::pair<std::string, const char*>>{
           {"", "no `enter` line"},
           {"\n\nfrmae a compiled", "line 3: unknown keyword \"frmae\""},
           {"\r\n\rframe a jitted", "line 3: unknown kind \"jitted\""},
           {"link [fp]", "line 1: `link` belongs after"},
           {"frame a compiled\nlink [fp", "line 2: expected \"]\" at the end"},
           {"frame a compiled\nlink fp fp", "line 2: expected an operator before \"fp\""},
           {"frame a compiled\nlink 1\nlink 2", "line 3: a second `link`"},
           {"frame a compiled\nreturn 0", "line 1: this frame needs a `link`"},
           {"frame a compiled\nlink 1\ncallers b", "line 3: no `frame` line defines \"b\""},
           {"let a = b\nlet b = 12x", "line 2: \"12x\" is not a number"},
           {"let a = b\nlet b = a", "line 2: \"a\" is defined in terms of itself"},
           {"let a = 1\nlet a = 2", "line 2: \"a\" is defined on line 1"},
           {"let fp = 1", "line 1: \"fp\" has a meaning already"},
           {"let a = nothing", "line 1: unknown name \"nothing\""},
           {"let a = " + std::string(100, '('), "line 1: expressions nest"},
           {"let a = 1+1+1+1+1+1+1+1\nlet b = a+a+a+a+a+a+a+a+a+a+a+a\nlet c = "
            "b+b+b+b+b+b+b+b+b+b+b+b",
            "line 3: the expression takes more than"},
           {"code a function [", "line 1: invalid glob"},
           {"include lua", "line 1: no shipped layout"}}) {
    EXPECT_THAT(complaint_about(text), HasSubstr(message));
  }
  EXPECT_EQ(complaint_about("\xef\xbb\xbf  ENTER\ta # comment\r\n when 0X1\r\n\r\nFrame a "
                            "Compiled\r\nlink[fp]\r\nreturn 1"),
            "");
}

}  // namespace
}  // namespace unspool::test
