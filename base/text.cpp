#include "base/text.h"

#include <fnmatch.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/NativeFormatting.h>

namespace unspool {

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char each) { return each >= ' ' && each <= '~'; }))
    return std::string(text);
  const std::string valid =
      llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
  // UTF-8 writes the C1 controls, U+0080 to U+009F, as this byte and then their own number.
  constexpr uint8_t kLeadOfC1 = 0xc2;
  constexpr uint8_t kEndOfC1 = 0xa0;
  constexpr uint8_t kDelete = 0x7f;
  std::string result;
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<uint8_t>(valid[i]);
    if (byte == kLeadOfC1 && static_cast<uint8_t>(valid[i + 1]) < kEndOfC1) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(valid[++i]));
    } else if (byte < ' ' || byte == kDelete) {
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

bool matches_any(std::string_view text, std::initializer_list<const char*> patterns) {
  const std::string terminated(text);
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return fnmatch(pattern, terminated.c_str(), 0) == 0; });
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return llvm::isAlnum(c) || std::string_view("+,-./:=@_").contains(c);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) {
    if (letter == '\'') {
      word += R"('\'')";
    } else {
      word += letter;
    }
  }
  return word + "'";
}

std::string coloured(std::string_view text, Colour colour, bool wanted) {
  if (!wanted) return std::string(text);
  return fmt::format("\x1b[1;{}m{}\x1b[0m", static_cast<unsigned>(colour), text);
}

std::optional<uint64_t> parse_hex(std::string_view text) {
  llvm::StringRef digits = text;
  digits.consume_front_insensitive("0x");
  uint64_t value = 0;
  return digits.getAsInteger(16, value) ? std::nullopt : std::optional(value);
}

void refuse_utf16(std::string_view text) {
  const bool starts_with_wide_letter = text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0');
  if (llvm::hasUTF16ByteOrderMark({text.data(), text.size()}) || starts_with_wide_letter)
    fail("it is UTF-16 text; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`");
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
