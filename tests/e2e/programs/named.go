// A chain with an inlined call. Each "at:" comment marks the line of a frame in it.
package main

var sink int

//go:noinline
func spin() {
	for i := 0; i < 200000000; i++ {
		sink += i
	}
}

func relay() {
	spin() // at: main.relay
}

//go:noinline
func middle() {
	relay() // at: main.middle
	sink++
}

func main() {
	middle() // at: main.main
}
