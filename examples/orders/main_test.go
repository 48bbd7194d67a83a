package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// asMain makes the test binary run as the command.
const asMain = "ORDERS_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
		return
	}
	m.Run()
}

// command runs the example on KPIPE_TEST_BROKERS, or else on its embedded broker.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asMain+"=1", "KPIPE_BROKERS="+os.Getenv("KPIPE_TEST_BROKERS"))
	return cmd
}

func TestDemo(t *testing.T) {
	// The second run meets whatever the first left on a real cluster.
	for range 2 {
		out, err := command(t).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		for _, want := range []string{
			`AnalyticsService +at-least-once +\S.*`,
			`BillingService +transactional +\S.*`,
			`MailService +idempotent +\S.*`,
			`ada/1001 +an ordinary order +\$25.00 +1 +1 +charged \$25.00`,
			`ben/1002 +submitted twice +\$49.90 +2 +1 +charged \$49.90`,
			`cho/1003 +the gateway times out +\$120.00 +1 +1 +charged \$120.00 on attempt 3`,
			`dev/1004 +a bad card +\$310.00 +1 +1 +dead-lettered`,
			`ada/1005 +after the corrupt record +\$8.50 +1 +1 +charged \$8.50`,
			`dev/1004 +billing +.*card declined`,
			`corrupt +billing +\S.*`,
			`corrupt +mail +\S.*`,
			`Withdrawn from customers +\$203.40`,
			`Deposited with the shop +\$203.40`,
			`Requests that analytics counted +6`,
			`The money adds up.*`,
		} {
			if !regexp.MustCompile(`(?m)^ *` + want + `$`).Match(out) {
				t.Errorf("no line matches %s", want)
			}
		}
		if t.Failed() {
			t.Fatalf("the output was:\n%s", out)
		}
	}
}

func TestServe(t *testing.T) {
	cmd := command(t, "-serve", "-addr", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, "KPIPE_PREFIX=serve-"+rand.Text()+".")
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(pipe)
	await := func(pattern string) string {
		t.Helper()
		for re := regexp.MustCompile(pattern); lines.Scan(); {
			t.Log(lines.Text())
			if match := re.FindStringSubmatch(lines.Text()); match != nil {
				return match[1]
			}
		}
		t.Fatalf("the output ended before %s: %v", pattern, cmd.Wait())
		return ""
	}

	// Send the request that the command suggests.
	url := await(`curl (\S+)`)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(await(`-d '(.*)'`)))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Idempotency-Key", "1001")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		t.Fatalf("POST %s: %s", url, response.Status)
	}
	if got := await(`card authorized (.*)`); got != "order=ada/1001 cents=2500" {
		t.Errorf("authorized %s", got)
	}

	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	for lines.Scan() {
		t.Log(lines.Text())
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("after SIGTERM: %v", err)
	}
}
