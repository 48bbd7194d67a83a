package rig

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/kpipe-go/kpipe/internal/testbed"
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

// Metric is testbed.Metrics.Sum on the instance's page.
func (in *Instance) Metric(name string, labels ...string) (sum float64, found bool) {
	in.env.t.Helper()
	metrics, err := testbed.ParseMetrics(strings.NewReader(in.AwaitPage("/metrics", true)))
	in.env.Must(err)
	return metrics.Sum(name, labels...)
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
