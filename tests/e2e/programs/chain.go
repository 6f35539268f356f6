// chain: main.outer -> main.inner -> main.spin, on a goroutine.
package main

import "syscall"

func cpuMicroseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() / 1000
}

var sink int

//go:noinline
func spin() {
	for i := 0; i < 2000000; i++ {
		sink += i
	}
}

//go:noinline
func inner() {
	for cpuMicroseconds() < 600000 {
		spin()
	}
}

//go:noinline
func outer() {
	inner()
}

func main() {
	outer()
}
