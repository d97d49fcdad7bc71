// Spends its time in C that Go has called, and in the runtime's work on the thread's own stack.
package main

/*
#include <time.h>

__attribute__((noinline)) static void spin_in_c(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {
        }
}
*/
import "C"

import "time"

var kept []byte

//go:noinline
func descend(depth int) {
	var room [256]byte
	if depth == 0 {
		C.spin_in_c()
		return
	}
	descend(depth - 1 + int(room[depth%256]))
}

//go:noinline
func allocate() {
	for end := time.Now().Add(time.Second / 2); time.Now().Before(end); {
		kept = make([]byte, 40000)
	}
}

func main() {
	done := make(chan bool)
	go func() {
		descend(300)
		done <- true
	}()
	<-done
	descend(0)
	allocate()
}
