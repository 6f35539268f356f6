package main

import (
	"context"
	"fmt"
	"runtime/pprof"
)

// Every other request has enough labels to make a map grow.
func inSpan(number int, serve func()) [2]string {
	ids := [2]string{fmt.Sprintf("%032x", number+7), fmt.Sprintf("%016x", number+1)}
	labels := []string{"trace_id", ids[0], "span_id", ids[1], "pid", "1", "odd key", "a=b\nc"}
	for i := 0; i < number%2*10; i++ {
		labels = append(labels, fmt.Sprint("extra", i), fmt.Sprint(number))
	}
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { serve() })
	return ids
}
