// Spins for 0.2 s of CPU time in functions that are inlined three deep, from two files.
package main

import "syscall"

var sink uint64

func mix(x uint64) uint64 {
	x = scramble(x)
	return x * (x | 5)
}

//go:noinline
func hot(x uint64) uint64 {
	for i := uint64(0); i < 1000000; i++ {
		x += mix(x + i)
		x ^= x / (i | 3)
	}
	return x
}

func spent() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano()
}

//go:noinline
func Run() {
	for end := spent() + 200e6; spent() < end; {
		sink = hot(sink)
	}
}

func main() {
	Run()
}
