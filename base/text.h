#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"
#include "base/bytes.h"

namespace unspool {

// `text` with control characters and invalid UTF-8 escaped, so that it is safe on a terminal.
std::string printable(std::string_view text);

// The name of a C++ or Rust symbol as its source has it, unless that would be absurdly long.
std::string demangled(std::string_view symbol);

std::string to_hex(Bytes bytes);

std::string hex(Address address);

// "1,234 rows", or "1 row".
std::string counted(uint64_t count, std::string_view noun);

// Whether `text` fits one of the shell's `patterns`, in which "*" also matches "/".
bool matches_any(std::string_view text, std::initializer_list<const char*> patterns);

// `text` as one word of a shell command, in quotes if it needs them.
std::string shell_word(std::string_view text);

// The ANSI codes of the colours.
enum class Colour : uint8_t { bold = 1, red = 31, green = 32, magenta = 35, cyan = 36 };

// `text` in bold and in `colour`, for a terminal, or as it is if not `wanted`.
std::string coloured(std::string_view text, Colour colour, bool wanted);

// Hexadecimal digits in either case, with or without "0x".
std::optional<uint64_t> parse_hex(std::string_view text);

// Throws if `text` starts as UTF-16 does, which is what Windows PowerShell's `>` writes.
void refuse_utf16(std::string_view text);

// Removes the first line from `text`, and returns it without its LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

// `line` without a byte-order mark or white space around it.
std::string_view trimmed(std::string_view line);

}  // namespace unspool
