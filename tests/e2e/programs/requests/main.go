// Serves 1,000 requests at once. The calls of zero and one on a stack spell its request's number,
// and the output gives each request's ids. With an argument, most of the time goes to switching.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"os"
	"runtime"
	"sync"
	"time"
)

const requests, bits = 1000, 10

var block [4096]byte

//go:noinline
func zero(number, left int) { spell(number, left) }

//go:noinline
func one(number, left int) { spell(number, left) }

//go:noinline
func spell(number, left int) {
	if left == 0 {
		work()
	} else if number&1 == 0 {
		zero(number>>1, left-1)
	} else {
		one(number>>1, left-1)
	}
}

// The hash is in assembly, which has its own uses for the register that holds the goroutine.
//
//go:noinline
func work() {
	for start := time.Now(); time.Since(start) < 300*time.Microsecond; {
		sha256.Sum256(block[:])
		for i := range block {
			block[i] += block[i/2]
		}
	}
	runtime.Gosched()
	for i := 0; len(os.Args) > 1 && i < 3000; i++ {
		runtime.Gosched()
	}
}

//go:noinline
func untraced() { work() }

func main() {
	ids := make([][2]string, requests)
	var group sync.WaitGroup
	for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
		untraced()
	}
	for number := range ids {
		group.Add(1)
		go func(number int) {
			defer group.Done()
			ids[number] = inSpan(number, func() {
				for round := 0; round < 4; round++ {
					spell(number, bits)
				}
			})
			untraced()
		}(number)
	}
	group.Wait()
	json.NewEncoder(os.Stdout).Encode(ids)
}
