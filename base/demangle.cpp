// A mangled name can refer back to its own parts, so that 300 bytes stand for terabytes of text.
// LLVM's demanglers set no limit, so the size is worked out before they print.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/Demangle/ItaniumDemangle.h>
#include <llvm/Support/Allocator.h>

#include <memory>

#include "base/text.h"

namespace unspool {
namespace {

using namespace llvm::itanium_demangle;

// The demanglers recurse as deep as a name nests.
constexpr size_t kLongestMangledName = 4096;
constexpr uint64_t kLongestReadableName = 1 << 18;

struct NodeArena {
  llvm::BumpPtrAllocator memory;

  // The parser calls these by name.
  void reset() { memory.Reset(); }
  template <class T, class... Args>
  T* makeNode(Args&&... args) {
    return new (memory.Allocate<T>()) T(std::forward<Args>(args)...);
  }
  void* allocateNodeArray(size_t count) { return memory.Allocate<uintptr_t>(count); }
};

// Walks a name as printing it would, and stops once it is too long.
class Measurer {
 public:
  bool fits(const Node* root) {
    add(root);
    return size_ <= kLongestReadableName;
  }

  template <class T>
  void operator()(const T* node) {
    if constexpr (std::is_same_v<T, ForwardTemplateReference>) {
      // It may lead back to itself.
      if (std::exchange(node->Printing, true)) return;
      add(static_cast<const Node*>(node->Ref));
      node->Printing = false;
    } else {
      constexpr bool kExpands = std::is_same_v<T, ParameterPackExpansion> ||
                                std::is_same_v<T, SizeofParamPackExpr> ||
                                std::is_same_v<T, FoldExpr>;
      const uint64_t before = size_;
      const uint64_t outer_pack = kExpands ? std::exchange(longest_pack_, 1) : 0;
      node->match([&](const auto&... parts) { (add(parts), ...); });
      if constexpr (std::is_same_v<T, ParameterPack>) {
        node->match(
            [&](NodeArray items) { longest_pack_ = std::max(longest_pack_, items.size()); });
      } else if constexpr (kExpands) {
        // Its pattern is printed once for each member of the pack.
        const uint64_t copies = std::exchange(longest_pack_, outer_pack);
        size_ = std::min(before + (size_ - before) * copies, kLongestReadableName + 1);
      }
    }
  }

 private:
  template <class Part>
  void add(const Part& part) {
    if constexpr (std::is_convertible_v<Part, const Node*>) {
      if (part != nullptr && ++size_ <= kLongestReadableName) visit(part);
    } else if constexpr (std::is_same_v<Part, NodeArray>) {
      for (const Node* item : part) add(item);
    } else if constexpr (std::is_same_v<Part, std::string_view>) {
      size_ += part.size();
    }
  }

  [[gnu::noinline]] void visit(const Node* node) { node->visit(std::ref(*this)); }

  uint64_t size_ = 0;
  uint64_t longest_pack_ = 1;
};

char* demangle_itanium(std::string_view symbol) {
  ManglingParser<NodeArena> parser(symbol.begin(), symbol.end());
  const Node* root = parser.parse();
  if (root == nullptr || !Measurer().fits(root)) return nullptr;
  OutputBuffer text;
  root->print(text);
  text += '\0';
  return text.getBuffer();
}

// "B<base-62 number>_" repeats something that starts at that offset, and so is no longer than all
// that lies between there and here.
char* demangle_rust(std::string_view symbol) {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::string_view body = symbol.substr(2);
  std::vector<uint64_t> size_before{0};
  for (size_t at = 0; at < body.size(); ++at) {
    size_before.push_back(size_before[at] + 1);
    if (body[at] != 'B') continue;
    uint64_t number = 0;
    size_t end = at + 1;
    for (; end < body.size() && llvm::isAlnum(body[end]) && number < at; ++end)
      number = number * kDigits.size() + kDigits.find(body[end]);
    const uint64_t offset = end == at + 1 ? 0 : number + 1;
    if (body.substr(end).starts_with('_') && offset < at)
      size_before.back() += size_before[at] - size_before[offset];
    // The bound is loose, by about this much for a real name.
    constexpr uint64_t kSlack = 16;
    if (size_before.back() > kSlack * kLongestReadableName) return nullptr;
  }
  return llvm::rustDemangle(symbol);
}

}  // namespace

std::string demangled(std::string_view symbol) {
  std::unique_ptr<char, decltype(&free)> text(nullptr, free);
  if (symbol.size() <= kLongestMangledName) {
    if (symbol.starts_with("_Z")) text.reset(demangle_itanium(symbol));
    if (symbol.starts_with("_R")) text.reset(demangle_rust(symbol));
  }
  return text ? text.get() : std::string(symbol);
}

}  // namespace unspool
