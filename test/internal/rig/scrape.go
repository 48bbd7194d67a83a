package rig

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

var scraper = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}

// Get returns the status and body of one of the instance's pages. It waits for the listener.
func (in *Instance) Get(path string) (status int, body string) {
	in.env.t.Helper()
	in.env.Eventually(func() error {
		request, err := http.NewRequestWithContext(in.env.ctx, http.MethodGet, "http://"+in.addr+path, nil)
		if err != nil {
			return err
		}
		response, err := scraper.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		status, body = response.StatusCode, string(text)
		return err
	})
	return status, body
}

// AwaitPage waits until a page passes or fails, as ok says, and returns its body.
func (in *Instance) AwaitPage(path string, ok bool) (body string) {
	in.env.t.Helper()
	in.env.Eventually(func() error {
		var status int
		if status, body = in.Get(path); ok && status == http.StatusOK || !ok && status >= http.StatusInternalServerError {
			return nil
		}
		return fmt.Errorf("%s still answers %d %q", path, status, body)
	})
	return body
}

// Metric adds up the series of a metric that have all of labels, each given as
// name=value. For a histogram it adds up the counts.
func (in *Instance) Metric(name string, labels ...string) (sum float64, found bool) {
	in.env.t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(in.AwaitPage("/metrics", true)))
	in.env.Must(err)
	for _, series := range families[name].GetMetric() {
		if hasLabels(series, labels) {
			found = true
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum, found
}

func hasLabels(series *dto.Metric, labels []string) bool {
	for _, label := range labels {
		if !slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName()+"="+l.GetValue() == label }) {
			return false
		}
	}
	return true
}

// AwaitMetric waits until Metric finds a series and gives want.
func (in *Instance) AwaitMetric(want int, name string, labels ...string) {
	in.env.t.Helper()
	in.env.Eventually(func() error {
		if got, found := in.Metric(name, labels...); !found || got != float64(want) {
			return fmt.Errorf("%s%v is %v (found: %t), waiting for %d", name, labels, got, found, want)
		}
		return nil
	})
}
