// Runs the OpenTelemetry Collector's OTLP receiver, and prints each request as one line of JSON
// with every index resolved.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

type object = map[string]any

type dictionary struct{ pprofile.ProfilesDictionary }

func (d dictionary) text(index int32) string { return d.StringTable().At(int(index)) }

func (d dictionary) valueType(t pprofile.ValueType) string {
	return d.text(t.TypeStrindex()) + "/" + d.text(t.UnitStrindex())
}

func (d dictionary) attributes(indices pcommon.Int32Slice) object {
	found := object{}
	for _, index := range indices.All() {
		attribute := d.AttributeTable().At(int(index))
		found[d.text(attribute.KeyStrindex())] = attribute.Value().AsRaw()
	}
	return found
}

func (d dictionary) location(index int32) object {
	location := d.LocationTable().At(int(index))
	mapping := d.MappingTable().At(int(location.MappingIndex()))
	lines := []any{}
	for _, line := range location.Lines().All() {
		function := d.FunctionTable().At(int(line.FunctionIndex()))
		lines = append(lines,
			[]any{d.text(function.NameStrindex()), d.text(function.FilenameStrindex()), line.Line()})
	}
	return object{
		"address":    location.Address(),
		"file":       d.text(mapping.FilenameStrindex()),
		"mapping":    d.attributes(mapping.AttributeIndices()),
		"attributes": d.attributes(location.AttributeIndices()),
		"lines":      lines,
	}
}

func (d dictionary) samples(resource pcommon.Resource, profile pprofile.Profile) (found []object) {
	for _, sample := range profile.Samples().All() {
		stack := []object{}
		for _, index := range d.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
			stack = append(stack, d.location(index))
		}
		link := d.LinkTable().At(int(sample.LinkIndex()))
		found = append(found, object{
			"type":       d.valueType(profile.SampleType()),
			"period":     fmt.Sprint(profile.Period(), " ", d.valueType(profile.PeriodType())),
			"time":       profile.Time(),
			"duration":   profile.DurationNano(),
			"resource":   resource.Attributes().AsRaw(),
			"attributes": d.attributes(sample.AttributeIndices()),
			"link":       []string{link.TraceID().String(), link.SpanID().String()},
			"values":     sample.Values().AsRaw(),
			"timestamps": sample.TimestampsUnixNano().AsRaw(),
			"stack":      stack,
		})
	}
	return found
}

func printRequest(_ context.Context, request pprofile.Profiles) error {
	d := dictionary{request.Dictionary()}
	samples := []object{}
	for _, resource := range request.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				samples = append(samples, d.samples(resource.Resource(), profile)...)
			}
		}
	}
	return json.NewEncoder(os.Stdout).Encode(samples)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig().(*otlpreceiver.Config)
	config.Protocols.HTTP.GetOrInsertDefault().ServerConfig.NetAddr.Endpoint = os.Args[1]
	settings := receiver.Settings{
		ID:                component.NewID(factory.Type()),
		TelemetrySettings: componenttest.NewNopTelemetrySettings(),
	}
	sink := must(xconsumer.NewProfiles(printRequest))
	server := must(factory.CreateProfiles(ctx, settings, config, sink))
	must(0, server.Start(ctx, componenttest.NewNopHost()))
	select {}
}
