#include "formats/bpf/libbpf.h"

#include <system_error>

#include "base/text.h"

namespace unspool {
namespace {

thread_local std::string first_warning;

int keep_first_warning(libbpf_print_level level, const char* format, va_list arguments) {
  if (level != LIBBPF_WARN || !first_warning.empty()) return 0;
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  first_warning = trimmed(text.data());
  return 0;
}

}  // namespace

std::string take_libbpf_complaint(int error) {
  if (first_warning.empty()) return std::generic_category().message(error);
  return std::exchange(first_warning, {});
}

void silence_libbpf() {
  [[maybe_unused]] static const auto replaced = libbpf_set_print(keep_first_warning);
  first_warning.clear();
}

LibbpfObject open_with_libbpf(Bytes bytes) {
  silence_libbpf();
  bpf_object_open_opts options{};
  options.sz = sizeof options;
  options.object_name = "unspool";
  LibbpfObject object(bpf_object__open_mem(bytes.data(), bytes.size(), &options),
                      bpf_object__close);
  if (!object) fail("{}", take_libbpf_complaint(errno));
  return object;
}

}  // namespace unspool
