// open_plugin PLUGIN: calls its Run.
package main

import (
	"os"
	"plugin"
)

func main() {
	opened, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	run, err := opened.Lookup("Run")
	if err != nil {
		panic(err)
	}
	run.(func())()
}
