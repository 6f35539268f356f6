package main

import (
	"context"

	helper "github.com/grafana/otel-profiling-go"
	"go.opentelemetry.io/otel/sdk/trace"
)

var tracer = helper.NewTracerProvider(trace.NewTracerProvider()).Tracer("shop")

func inSpan(_ int, serve func()) [2]string {
	_, span := tracer.Start(context.Background(), "GET /cart")
	defer span.End()
	serve()
	return [2]string{span.SpanContext().TraceID().String(), span.SpanContext().SpanID().String()}
}
