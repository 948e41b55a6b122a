; A program for collector.c. `opt -passes=rewrite-statepoints-for-gc` turns its calls into safepoints.
; An object is a header word, its pointers, then its numbers.
declare ptr addrspace(1) @allocate(i64, i64)
declare void @allocate_from_libc()
declare token @llvm.experimental.gc.statepoint.p0(i64, i32, ptr, i32, i32, ...)

define ptr addrspace(1) @box(i64 %number) gc "statepoint-example" {
  %box = call ptr addrspace(1) @allocate(i64 0, i64 1)
  %field = getelementptr i64, ptr addrspace(1) %box, i64 1
  store i64 %number, ptr addrspace(1) %field
  ret ptr addrspace(1) %box
}

; Each level keeps its left child across two calls. In a register, that is spilled by the next level.
define ptr addrspace(1) @tree(i64 %depth) gc "statepoint-example" {
  %is_leaf = icmp eq i64 %depth, 0
  br i1 %is_leaf, label %leaf, label %inner
leaf:
  ret ptr addrspace(1) null
inner:
  %less = sub i64 %depth, 1
  %left = call ptr addrspace(1) @tree(i64 %less)
  %right = call ptr addrspace(1) @tree(i64 %less)
  %node = call ptr addrspace(1) @allocate(i64 2, i64 1)
  %left_field = getelementptr i64, ptr addrspace(1) %node, i64 1
  %right_field = getelementptr i64, ptr addrspace(1) %node, i64 2
  %depth_field = getelementptr i64, ptr addrspace(1) %node, i64 3
  store ptr addrspace(1) %left, ptr addrspace(1) %left_field
  store ptr addrspace(1) %right, ptr addrspace(1) %right_field
  store i64 %depth, ptr addrspace(1) %depth_field
  ret ptr addrspace(1) %node
}

; The sum of the depths. Both children are live as one vector.
define i64 @weigh(ptr addrspace(1) %node) gc "statepoint-example" {
  %is_leaf = icmp eq ptr addrspace(1) %node, null
  br i1 %is_leaf, label %leaf, label %inner
leaf:
  ret i64 0
inner:
  %fields = getelementptr i64, ptr addrspace(1) %node, i64 1
  %children = load <2 x ptr addrspace(1)>, ptr addrspace(1) %fields, align 8
  call ptr addrspace(1) @box(i64 0)
  %left = extractelement <2 x ptr addrspace(1)> %children, i64 0
  %right = extractelement <2 x ptr addrspace(1)> %children, i64 1
  %of_left = call i64 @weigh(ptr addrspace(1) %left)
  %of_right = call i64 @weigh(ptr addrspace(1) %right)
  %depth_field = getelementptr i64, ptr addrspace(1) %node, i64 3
  %depth = load i64, ptr addrspace(1) %depth_field
  %of_both = add i64 %of_left, %of_right
  %weight = add i64 %of_both, %depth
  ret i64 %weight
}

; Boxes the squares of 1 to %count. Two derived pointers share a base, and one is past the object.
define ptr addrspace(1) @squares(i64 %count) gc "statepoint-example" {
entry:
  %array = call ptr addrspace(1) @allocate(i64 %count, i64 0)
  %first = getelementptr i64, ptr addrspace(1) %array, i64 1
  br label %loop
loop:
  %field = phi ptr addrspace(1) [%first, %entry], [%next_field, %loop]
  %n = phi i64 [1, %entry], [%next_n, %loop]
  %next_field = getelementptr i64, ptr addrspace(1) %field, i64 1
  %square = mul i64 %n, %n
  %box = call ptr addrspace(1) @box(i64 %square)
  store ptr addrspace(1) %box, ptr addrspace(1) %field
  %next_n = add i64 %n, 1
  %done = icmp eq i64 %n, %count
  br i1 %done, label %exit, label %loop
exit:
  ret ptr addrspace(1) %array
}

; Its frame is realigned and of dynamic size, and the array is live only as the base of %field.
define i64 @total(ptr addrspace(1) %array, i64 %count) gc "statepoint-example" {
entry:
  %aligned = alloca i64, align 64
  %space = alloca i64, i64 %count
  store volatile i64 0, ptr %aligned
  store volatile i64 0, ptr %space
  br label %loop
loop:
  %last_field = phi ptr addrspace(1) [%array, %entry], [%field, %loop]
  %left = phi i64 [%count, %entry], [%next_left, %loop]
  %sum = phi i64 [0, %entry], [%next_sum, %loop]
  call ptr addrspace(1) @box(i64 0)
  %field = getelementptr i64, ptr addrspace(1) %last_field, i64 1
  %box = load ptr addrspace(1), ptr addrspace(1) %field
  %number = call i64 @unbox(ptr addrspace(1) %box, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8, i64 9)
  %next_sum = add i64 %sum, %number
  %next_left = sub i64 %left, 1
  %done = icmp eq i64 %next_left, 0
  br i1 %done, label %exit, label %loop
exit:
  ret i64 %next_sum
}

; It takes arguments on the stack, and keeps its root in an alloca, which has to be written by hand.
define i64 @unbox(ptr addrspace(1) %box, i64, i64, i64, i64, i64, i64, i64, i64, i64) gc "statepoint-example" {
  %variable = alloca ptr addrspace(1)
  store ptr addrspace(1) %box, ptr %variable
  call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 1, i32 0, ptr elementtype(ptr addrspace(1) (i64)) @box, i32 1, i32 0, i64 0, i32 0, i32 0) ["gc-live"(ptr %variable)]
  %moved = load ptr addrspace(1), ptr %variable
  %field = getelementptr i64, ptr addrspace(1) %moved, i64 1
  %number = load i64, ptr addrspace(1) %field
  ret i64 %number
}

; A tree of depth d weighs 2^(d+1) - d - 2, and the squares add up to n(n+1)(2n+1)/6.
define i64 @compute(i64 %depth, i64 %count) gc "statepoint-example" {
  %tree = call ptr addrspace(1) @tree(i64 %depth)
  %array = call ptr addrspace(1) @squares(i64 %count)
  call void @allocate_from_libc()
  %weight = call i64 @weigh(ptr addrspace(1) %tree)
  %total = call i64 @total(ptr addrspace(1) %array, i64 %count)
  %answer = add i64 %weight, %total
  ret i64 %answer
}
