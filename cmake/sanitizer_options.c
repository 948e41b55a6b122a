// Linked into each program of a sanitized build. A report aborts, since the usual exit code, 1, is
// also that of a gate that fails.
// NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage)

// LLVM's libraries are not instrumented, and share containers and allocators with code that is.
const char* __asan_default_options(void) { return "abort_on_error=1:allow_user_poisoning=0"; }

const char* __ubsan_default_options(void) { return "abort_on_error=1:print_stacktrace=1"; }

// NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage)
