// shapes: a hot call to a function that is too large to be inlined without a profile.
package main

func weigh(value uint64) uint64 {
	for round := uint64(0); round < 4; round++ {
		value = (value ^ value>>29) * 0x9e3779b97f4a7c15
		value = (value ^ value>>31) * 0xbf58476d1ce4e5b9
		value = (value ^ value>>27) * 0x94d049bb133111eb
		value = (value ^ value>>33) * 0xff51afd7ed558ccd
		value = (value ^ value>>23) * 0xc4ceb9fe1a85ec53
		value = (value ^ value>>37) * 0x2545f4914f6cdd1d
		value = (value ^ value>>19) * 0xd6e8feb86659fd93
		value = (value ^ value>>41) * 0xa0761d6478bd642f
		value += round
	}
	return value
}

func main() {
	value := uint64(1)
	for i := 0; i < 4000000; i++ {
		value = weigh(value)
	}
	println(value)
}
