// self_profile NAME DEPTH: writes NAME.cpu and NAME.heap with Go's own profiler.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"sort"
	"strconv"
	"syscall"
)

var kept [][]string

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func work(depth int) {
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < 3e8; syscall.Getrusage(0, &usage) {
		var words []string
		for i := 0; i < 3000; i++ {
			words = append(words, fmt.Sprint(i*7919%1009, "x"))
		}
		sort.Strings(words)
		kept = append(kept, words[:fibonacci(depth)%10])
	}
}

func main() {
	depth, _ := strconv.Atoi(os.Args[2])
	cpu, _ := os.Create(os.Args[1] + ".cpu")
	pprof.StartCPUProfile(cpu)
	pprof.Do(context.Background(), pprof.Labels("tenant", "a"), func(context.Context) { work(depth) })
	pprof.StopCPUProfile()
	runtime.GC()
	heap, _ := os.Create(os.Args[1] + ".heap")
	pprof.WriteHeapProfile(heap)
}
