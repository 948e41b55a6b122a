// Real code for the matrix to compile: much of the C++ library is templates.
#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <regex>
#include <unordered_map>

extern "C" int generated_main(int, char**) {
  const std::string text = "rows 12, frames 345 and (stacks) 6789; a row is not a frame";
  std::map<std::string, int> ordered;
  std::unordered_map<std::string, std::deque<long>> hashed;
  for (const char* pattern :
       {R"((\w+) (\d{2,4})\b)", R"([^a-f[:space:]]+?s|\((?=s).*\))", R"((a) .*\1)"}) {
    const std::regex regex(pattern, std::regex::icase);
    for (std::sregex_iterator match(text.begin(), text.end(), regex), end; match != end; ++match) {
      ++ordered[match->str()];
      hashed[std::regex_replace(match->str(), regex, "<$1>")].push_front(match->position());
    }
  }
  try {
    std::regex("(a|[b-");
  } catch (const std::regex_error&) {
    ordered.erase(ordered.begin());
  }

  std::mt19937 random(1);
  std::vector<double> numbers(200);
  std::generate(numbers.begin(), numbers.end(),
                [&] { return std::gamma_distribution(2.0)(random); });
  std::nth_element(numbers.begin(), numbers.begin() + 70, numbers.end());
  std::stable_sort(numbers.begin(), numbers.begin() + 100);
  std::sort(numbers.begin(), numbers.end(), std::greater());
  return ordered.empty() || hashed.empty();
}
