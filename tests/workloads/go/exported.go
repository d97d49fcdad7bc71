package main

import "C"

//export run
func run() {
	Run()
}
