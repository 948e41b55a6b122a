// Crashes where Go's runtime has moved to another stack. The argument says where.
package main

/*
__attribute__((noinline)) static int fault(void) { return *(volatile int *)8; }
*/
import "C"

import (
	"os"
	"time"
)

var nowhere *int

//go:noinline
func inner(way string) int {
	switch way {
	case "cgo":
		return int(C.fault())
	case "clock":
		return time.Now().Second()
	case "allocate":
		return len(make([]byte, len(way)<<20))
	}
	return *nowhere
}

//go:noinline
func outer(way string) int { return inner(way) + 1 }

func main() { os.Exit(outer(os.Args[1])) }
