// Goroutines whose stacks grow and move, a collection, panics, a fault and a signal.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"sort"
	"strings"
	"syscall"
)

type node struct {
	name string
	next *node
}

//go:noinline
func depth(n int) int {
	var words [600]int
	if n == 0 {
		return 0
	}
	words[n] = depth(n - 1)
	return words[n] + n
}

//go:noinline
func survive(list *node) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	return list.next.name
}

func main() {
	results := make(chan string)
	for i := 0; i < 4; i++ {
		go func(n int) { results <- fmt.Sprintf("%d %6.2f %v", depth(n*9), float64(n)/3, &node{"n", nil}) }(i)
	}
	seen := map[string]int{}
	var all []string
	for i := 0; i < 4; i++ {
		all = append(all, strings.Fields(<-results)...)
		seen[all[i]]++
	}
	sort.Strings(all)
	runtime.GC()

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	called := reflect.ValueOf(depth).Call([]reflect.Value{reflect.ValueOf(3)})
	fmt.Println(<-signals, seen, all, survive(&node{}), called[0], runtime.Stack(make([]byte, 4096), true))
}
