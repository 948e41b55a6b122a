# Prints LLVM IR for functions with `calls` safepoints in all, for rewrite-statepoints-for-gc. Each
# call makes an object, and uses others or pointers derived from them, so root sets vary as they do
# in real code. Every call has its own id, and one in four has deopt values.
function pick(count) { state = state * 48271 % 2147483647; return state % count }

BEGIN {
  state = seed + 1
  gc = "ptr addrspace(1)"
  print "declare " gc " @make(" gc ", " gc ")"
  for (made = 0; made < calls; ) {
    print "define " gc " @f" seed "_" made "(" gc " %v0, i64 %n) gc \"statepoint-example\" {"
    size = 1 + pick(40)
    for (i = 1; i <= size && made < calls; ++i) {
      old = i - 1 - pick(i < 8 ? i : 8)
      derived = "%v" old
      if (pick(8) == 0) print "  " (derived = "%d" i) " = getelementptr i8, " gc " %v" old ", i64 %n"
      print "  %v" i " = call " gc " @make(" gc " %v" i - 1 ", " gc " null) \"statepoint-id\"=\"" seed * calls + ++made "\"" \
        (pick(4) == 0 ? " [\"deopt\"(i32 " pick(500) ", i64 %n)]" : "")
      print "  store " gc " %v" i ", " gc " " derived
    }
    print "  ret " gc " %v" i - 1 "\n}"
  }
}
