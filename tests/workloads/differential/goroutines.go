// Goroutines that sort, format, allocate, defer and recover, with the runtime's threads beside them.
package main

import (
	"fmt"
	"sort"
)

//go:noinline
func descend(depth int, bottom func() int) int {
	if depth == 0 {
		return bottom()
	}
	return descend(depth-1, bottom) + 1
}

func shuffle(seed int) int {
	words := make([]string, 200)
	seen := map[string]int{}
	for i := range words {
		words[i] = fmt.Sprintf("%x", (seed+i)*7919%1009)
		seen[words[i]]++
	}
	sort.Slice(words, func(a, b int) bool { return words[a] < words[b] })
	return len(seen)
}

func survive() {
	defer func() { _ = recover() }()
	descend(2, func() int { panic("expected") })
}

func repeat() {
	for number := 0; ; number++ {
		descend(3, func() int { return shuffle(number) })
		survive()
	}
}

func main() {
	go repeat()
	fmt.Println("ready")
	repeat()
}
