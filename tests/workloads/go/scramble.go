package main

func rotate(x uint64) uint64 {
	return (x<<13 | x>>51) * 0x9e3779b97f4a7c15 / (x | 1)
}

func scramble(x uint64) uint64 {
	return rotate(x) ^ x>>7
}
