// The flame graph, in a browser.
#include <deque>

#include "report/stacks/call_tree.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class FlameGraph : public testing::Test {
 protected:
  // `chain` is outermost first.
  void add(const std::vector<std::string>& chain, uint64_t count) {
    Stack stack;
    for (const std::string& name : chain | std::views::reverse) {
      places_.push_back({"program", {}, names_.emplace_back(name)});
      stack.frames.push_back({0, &places_.back()});
    }
    while (count-- > 0) tree_.add(stack);
  }

  // Runs `steps`, which use the page as a person would, and returns what they gave to note().
  std::vector<std::string> in_browser(const std::string& steps) {
    std::string graph = as_flame_graph(tree_, "<title>");
    graph.insert(graph.rfind("</svg>"), R"(<script><![CDATA[ {
      const notes = [], note = text => notes.push(text), element = id => document.getElementById(id);
      const shown = id => element(id).textContent;
      const box = name => [...document.querySelectorAll('.box')].find(each => each.textContent === name);
      const share = name => box(name) ? Math.round(100 * box(name).offsetWidth / box('all').offsetWidth) : 'none';
      const press = (key, more) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true, ...more}));
      const type = text => { element('search').value = text; element('search').dispatchEvent(new Event('input')); };
      try { )" + steps + R"( } catch (error) { note(error); }
      element('nodes').textContent = ['', ...notes, ''].join('~~');
    } ]]></script>)");
    write_file("graph.svg", graph);
    const std::string page = dump_in_browser("graph.svg");
    EXPECT_THAT(page, testing::Not(HasSubstr("parsererror")));
    llvm::SmallVector<llvm::StringRef> notes;
    llvm::StringRef(page).split("</metadata>").second.split("</metadata>").first.split(notes, "~~");
    if (notes.size() < 2) return {};
    return {notes.begin() + 1, notes.end() - 1};
  }

 private:
  std::deque<std::string> names_;
  std::deque<Place> places_;
  CallTree tree_;
};

TEST_F(FlameGraph, SearchesByPatternOrTextAndCountsBoxesTooThinToDraw) {
  add({"main", "malloc", "malloc"}, 10'000);
  add({"main", "free"}, 5'000);
  add({"main", "operator()"}, 2'000);
  add({"main", R"(operator<b a="1">&]]>%%)"}, 78'000);
  for (int index = 0; index < 5'000; ++index)
    add({"main", fmt::format("thin{}", index), "lock"}, 1);
  EXPECT_THAT(in_browser(R"js(
    for (const text of ['malloc|free', 'LOCK', '^mall', 'operator()', '<b a', '(', 'nothing']) { type(text); note(shown('matched')); }
    type('lock'); note(document.querySelectorAll('.match').length > 10);
    type('LOCK'); element('case').click(); note(shown('matched'));)js"),
              ElementsAre("15.00% match", "5.00% match", "10.00% match", "2.00% match",
                          "78.00% match", "2.00% match", "0.00% match", "true", "0.00% match"));
}

TEST_F(FlameGraph, ZoomsByMouseAndByKeyboard) {
  add({"main", "left", "deep"}, 10);
  add({"main", "left"}, 10);
  add({"main", "right"}, 80);
  EXPECT_THAT(
      in_browser(R"(
    note(element('reset').disabled);
    box('left').click(); note([share('deep'), share('right')]);
    type('deep'); note(shown('matched'));
    element('reset').click(); note([share('deep'), share('right')]);
    for (const key of ['ArrowDown', 'ArrowDown', 'ArrowLeft', 'Enter']) press(key);
    note(shown('status'));
    press('Backspace'); note(share('left'));
    press('f', {ctrlKey: true}); note(document.activeElement.id);)"),
      ElementsAre("true", "50,none", "10.00% match, 50.00% of the zoom", "10,80",
                  "20 samples (20.00%, 100.00% of the zoom), 10 in itself: left", "20", "search"));
}

TEST_F(FlameGraph, KeepsItsControlsInViewOfADeepStack) {
  std::vector<std::string> chain(3'000, "down");
  chain.emplace_back("bottom");
  add(chain, 1);
  EXPECT_THAT(in_browser(R"(
    element('view').scrollTop = 1e9; element('view').dispatchEvent(new Event('scroll'));
    note([box('bottom'), element('search'), element('status')].every(each => {
      const {top, bottom} = each.getBoundingClientRect();
      return top >= 0 && bottom <= innerHeight;
    }));
    note(document.querySelectorAll('.box').length < 200);)"),
              ElementsAre("true", "true"));
}

TEST_F(FlameGraph, ShortensANameThatDoesNotFitToWhatTellsMost) {
  add({"void wide<int>(int)"}, 100);
  for (const char* name :
       {"void std::sort<std::less<int>>(int*, int*) (.isra.0)",
        "ns::Less<int>::operator()(int, int) const",
        "<alloc::vec::Vec<T> as core::ops::Drop>::drop", "operator new(unsigned long)"})
    add({"void wide<int>(int)", name}, 10);
  EXPECT_THAT(in_browser("document.querySelectorAll('.box').forEach(each => "
                         "note(each.textContent.replace(/[<>]/g, '^')));"),
              testing::UnorderedElementsAre(
                  "all", "void wide^int^(int)", "std::sort (.isra.0)", "ns::Less::operator()",
                  "^alloc::vec::Vec as core::ops::Drop^::drop", "operator new"));
}

TEST_F(FlameGraph, OfNoSamplesHasNoShareThatIsNotANumber) {
  EXPECT_THAT(
      in_browser("type('x'); note(shown('matched')); box('all').click(); note(shown('status'));"),
      ElementsAre("0.00% match", "0 samples (0.00%), 0 in itself: all"));
}

}  // namespace
}  // namespace unspool::test
