// Busy in code that is inlined several levels deep. With an argument, it then crashes there.
#include <algorithm>
#include <ctime>
#include <map>
#include <string>
#include <vector>

namespace {

int* volatile target;

inline int read_through(const int* pointer) { return *pointer; }

inline bool is_less(int a, int b) { return a % 977 + read_through(target) < b % 977; }

}  // namespace

[[gnu::noinline]] size_t work() {
  std::vector<int> numbers;
  for (int i = 0; i < 5000; ++i) numbers.push_back(i * 7919 % 10007);
  std::sort(numbers.begin(), numbers.end(), [](int a, int b) { return is_less(a, b); });
  std::map<int, std::string> names;
  for (const int number : numbers) names[number % 300] += 'x';
  return names.size();
}

int main(int count, char** /*arguments*/) {
  int zero = 0;
  target = &zero;
  while (std::clock() < CLOCKS_PER_SEC / 5) work();
  if (count > 1) target = nullptr;
  return work() == 0 ? 1 : 0;
}
