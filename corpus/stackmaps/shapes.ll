; One function for each unusual shape of frame or record. Ids start at 10.
declare void @poll()
declare token @llvm.experimental.gc.statepoint.p0(i64, i32, ptr, i32, i32, ...)
declare ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token, i32, i32)
declare void @llvm.experimental.stackmap(i64, i32, ...)
declare void @llvm.experimental.patchpoint.void(i64, i32, ptr, i32, ...)

define void @eleven(i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64) {
  ret void
}

; x86-64 pushes five arguments, so SP is lower at the call than the frame size says.
define ptr addrspace(1) @pushes(ptr addrspace(1) %p, i64 %x) gc "statepoint-example" {
  %t = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 10, i32 0, ptr elementtype(void (i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64)) @eleven, i32 11, i32 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8, i64 9, i64 10, i64 %x, i32 0, i32 0) ["gc-live"(ptr addrspace(1) %p)]
  %moved = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %t, i32 0, i32 0)
  ret ptr addrspace(1) %moved
}

; Two alloca roots, which are not a pair, and a root that is the constant null.
define ptr addrspace(1) @allocas(ptr addrspace(1) %p) gc "statepoint-example" {
  %one = alloca ptr addrspace(1)
  %four = alloca [4 x ptr addrspace(1)]
  store ptr addrspace(1) %p, ptr %one
  %t = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 11, i32 0, ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0) ["gc-live"(ptr %one, ptr %four, ptr addrspace(1) null), "deopt"(ptr %one, i32 -1, i64 -5000000000)]
  %null = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %t, i32 2, i32 2)
  %moved = load ptr addrspace(1), ptr %one
  store volatile ptr addrspace(1) %null, ptr addrspace(1) %moved
  ret ptr addrspace(1) %moved
}

; Nops stand where a runtime will write the call.
define ptr addrspace(1) @patchable(ptr addrspace(1) %p) gc "statepoint-example" {
  %t = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 12, i32 16, ptr elementtype(void ()) null, i32 0, i32 0, i32 0, i32 0) ["gc-live"(ptr addrspace(1) %p)]
  %moved = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %t, i32 0, i32 0)
  ret ptr addrspace(1) %moved
}

; The root is found from the frame pointer.
define ptr addrspace(1) @grows(ptr addrspace(1) %p, i64 %words) gc "statepoint-example" {
  %space = alloca i64, i64 %words
  store volatile i64 0, ptr %space
  %t = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 13, i32 0, ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0) ["gc-live"(ptr addrspace(1) %p)]
  %moved = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %t, i32 0, i32 0)
  ret ptr addrspace(1) %moved
}

; Neither SP nor the frame pointer is a known distance from the root, so a third register is.
define ptr addrspace(1) @realigns(ptr addrspace(1) %p, i64 %words) gc "statepoint-example" {
  %aligned = alloca i64, align 128
  %space = alloca i64, i64 %words
  store volatile i64 0, ptr %aligned
  store volatile i64 0, ptr %space
  %t = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 14, i32 0, ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0) ["gc-live"(ptr addrspace(1) %p)]
  %moved = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %t, i32 0, i32 0)
  ret ptr addrspace(1) %moved
}

; Plain records. The first three share an address, and the second has a statepoint's shape.
define i64 @plain(i64 %a, double %d) "frame-pointer"="all" {
  %variable = alloca i64
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 20, i32 0, i64 %a, double %d, ptr %variable)
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 21, i32 0, i64 0, i64 0, i64 0)
  call void (i64, i32, ptr, i32, ...) @llvm.experimental.patchpoint.void(i64 22, i32 32, ptr null, i32 0, i64 %a)
  call void @poll()
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 23, i32 8, i64 1, i64 2, i64 3)
  ret i64 %a
}
