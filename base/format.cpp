// The compiled part of fmt. Debian has only a shared library, which is slow to load, and the
// header-only form doubles the time that each file takes to compile.
#include <fmt/format-inl.h>

template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl(locale_ref) -> char;
template auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
template auto fmt::detail::locale_ref::get<std::locale>() const -> std::locale;
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);
