// A mangled name can refer back to its own parts, so that 300 bytes stand for terabytes of text.
// LLVM's demanglers set no limit, so the size is worked out before they print.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/Demangle/ItaniumDemangle.h>
#include <llvm/Support/Allocator.h>
#include <llvm/Support/ConvertUTF.h>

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

// What Rust writes between two dollar signs, for a character that a symbol cannot have.
std::optional<std::string> unescape_rust(llvm::StringRef code) {
  constexpr std::array<std::pair<std::string_view, char>, 8> kEscapes{{{"SP", '@'},
                                                                       {"BP", '*'},
                                                                       {"RF", '&'},
                                                                       {"LT", '<'},
                                                                       {"GT", '>'},
                                                                       {"LP", '('},
                                                                       {"RP", ')'},
                                                                       {"C", ','}}};
  for (const auto& [escape, character] : kEscapes) {
    if (std::string_view(code) == escape) return std::string(1, character);
  }
  unsigned code_point = 0;
  std::array<char, UNI_MAX_UTF8_BYTES_PER_CODE_POINT> bytes{};
  char* end = bytes.data();
  if (!code.consume_front("u") || code.getAsInteger(16, code_point) ||
      !llvm::ConvertCodePointToUTF8(code_point, end))
    return std::nullopt;
  return std::string(bytes.data(), end);
}

bool append_rust_part(llvm::StringRef part, std::string& name) {
  if (part.starts_with("_$")) part = part.drop_front();
  while (!part.empty()) {
    if (part.consume_front("..")) {
      name += "::";
    } else if (part.consume_front("$")) {
      const auto [code, rest] = part.split('$');
      const std::optional<std::string> character = unescape_rust(code);
      if (!character) return false;
      name += *character;
      part = rest;
    } else {
      name += part.front();
      part = part.drop_front();
    }
  }
  return true;
}

// Rust's older scheme looks like a nested name of C++, whose last part is "h" and a hash. The hash,
// and any suffix that LLVM added, say nothing to a reader.
std::optional<std::string> demangle_legacy_rust(llvm::StringRef symbol) {
  constexpr size_t kHashDigits = 16;
  if (!symbol.consume_front("_ZN") || !symbol.contains("17h")) return std::nullopt;
  std::string name;
  for (size_t size = 0; !symbol.consumeInteger(10, size) && size < symbol.size();) {
    const llvm::StringRef part = symbol.take_front(size);
    symbol = symbol.drop_front(size);
    if (symbol == "E" || symbol.starts_with("E.")) {
      const bool is_hash = size == 1 + kHashDigits && part[0] == 'h' &&
                           llvm::all_of(part.drop_front(), llvm::isHexDigit);
      return is_hash && !name.empty() ? std::optional(name) : std::nullopt;
    }
    if (!name.empty()) name += "::";
    if (!append_rust_part(part, name)) break;
  }
  return std::nullopt;
}

}  // namespace

std::string demangled(std::string_view symbol) {
  if (std::optional<std::string> rust = demangle_legacy_rust(symbol)) return std::move(*rust);
  std::unique_ptr<char, decltype(&free)> text(nullptr, free);
  if (symbol.size() <= kLongestMangledName) {
    if (symbol.starts_with("_Z")) text.reset(demangle_itanium(symbol));
    if (symbol.starts_with("_R")) text.reset(demangle_rust(symbol));
  }
  return text ? text.get() : std::string(symbol);
}

}  // namespace unspool
