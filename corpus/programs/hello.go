package main

import "fmt"

func depth(n int) int {
	var words [600]int
	if n == 0 {
		return 0
	}
	words[n] = depth(n - 1)
	return words[n] + n
}

func main() { fmt.Println(depth(3)) }
