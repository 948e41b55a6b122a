#include "base/text.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/NativeFormatting.h>

namespace unspool {

std::string printable(std::string_view text) {
  const std::string valid =
      llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
  std::string result;
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<uint8_t>(valid[i]);
    if (byte == 0xc2 && static_cast<uint8_t>(valid[i + 1]) < 0xa0) {  // C1 controls
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(valid[++i]));
    } else if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += valid[i];
    }
  }
  return result;
}

std::string to_hex(Bytes bytes) { return llvm::toHex(as_text(bytes), /*LowerCase=*/true); }

std::string hex(Address address) { return fmt::format("{:#x}", address); }

std::string counted(uint64_t count, std::string_view noun) {
  std::string digits;
  llvm::raw_string_ostream stream(digits);
  llvm::write_integer(stream, count, 0, llvm::IntegerStyle::Number);
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::optional<uint64_t> parse_hex(std::string_view text) {
  llvm::StringRef digits = text;
  digits.consume_front_insensitive("0x");
  uint64_t value = 0;
  return digits.getAsInteger(16, value) ? std::nullopt : std::optional(value);
}

std::string_view take_line(std::string_view& text) {
  const size_t size =
      std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  const std::string_view line = text.substr(0, size);
  text.remove_prefix(std::min(text.size(), size + (text.substr(size, 2) == "\r\n" ? 2 : 1)));
  return line;
}

std::string_view trimmed(std::string_view line) {
  llvm::StringRef text = line;
  text.consume_front("\xef\xbb\xbf");
  return text.trim();
}

}  // namespace unspool
