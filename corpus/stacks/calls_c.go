// Spends the milliseconds that its argument gives in C, in Go, in the collector and in the vDSO.
package main

/*
__attribute__((noinline)) static long in_c(long count) {
  volatile long sum = 0;
  for (long i = 0; i < count; ++i) sum += i;
  return sum;
}
*/
import "C"

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

type node struct{ next *node }

var kept *node

//go:noinline
func callC() { C.in_c(100000) }

//go:noinline
func allocate() {
	kept = nil
	for i := 0; i < 3000; i++ {
		kept = &node{kept}
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 500; i++ {
		time.Now()
	}
}

func main() {
	milliseconds, _ := strconv.ParseInt(os.Args[1], 10, 64)
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < milliseconds*1e6; syscall.Getrusage(0, &usage) {
		callC()
		allocate()
		readClock()
	}
}
