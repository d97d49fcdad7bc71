// words ROUNDS: maps, JSON and sorting in goroutines, with the garbage collector at work.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"sort"
	"strconv"
)

//go:noinline
func countWords(round int) int {
	counts := map[string]int{}
	for i := 0; i < 20000; i++ {
		counts[fmt.Sprintf("word%d", (i*7919+round)%5003)]++
	}
	var words []string
	for word := range counts {
		words = append(words, word)
	}
	sort.Strings(words)
	text, _ := json.Marshal(counts)
	return len(words) + len(text)
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	results := make(chan int)
	for worker := 0; worker < 4; worker++ {
		go func() {
			sum := 0
			for round := 0; round < rounds/4; round++ {
				sum += countWords(round)
			}
			results <- sum
		}()
	}
	fmt.Println(<-results + <-results + <-results + <-results)
}
